CREATE TABLE item(id INTEGER PRIMARY KEY, kind INTEGER, name TEXT, price REAL);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 600000)
INSERT INTO item SELECT i, i * 7919 % 1000, printf('item %x', i * 2654435761 % 1000003), i % 977 / 3.0 FROM n;
CREATE INDEX by_name ON item(name);
SELECT count(*), sum(total) FROM (SELECT kind, sum(price) AS total FROM item GROUP BY kind);
SELECT count(*) FROM item a JOIN item b ON a.name = b.name WHERE a.kind < 500;
SELECT count(DISTINCT upper(substr(name, 3))) FROM item WHERE name LIKE '%a%';
