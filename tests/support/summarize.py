"""Sums up the logs that runtests kept: failures in full, skips, repeats, causes, and the totals.

Each case of unittest and CMocka counts once. A stage or test file with no cases counts as one.
"""
import collections
import pathlib
import re
import sys

LOG_LINES = 150
CAUSE_WIDTH = 400


def read(path):
    return path.read_text(errors="replace")


def cases(log):
    """Returns the numbers that passed and failed, and a reason for each that was skipped."""
    ran = sum(int(count) for count in re.findall(r"^Ran (\d+) tests? in", log, re.M))
    failed = len(set(re.findall(r"^(?:FAIL|ERROR): (\S+ \(\S+\))", log, re.M)))
    skips, latest = [], ""
    for line in log.splitlines():
        if started := re.match(r" *(\w+ \([\w.]+\))", line):
            latest = started[1]
        if skipped := re.search(r"(?:^|\.\.\. )skipped (['\"].*)", line):
            skips.append((latest, skipped[1]))
    passed = max(ran - failed - sum(name.startswith("test") for name, _ in skips), 0)
    for name, said, verdict in re.findall(
            r"^\[ RUN +\] (\S+)\n(.*?)^\[ +(OK|FAILED|SKIPPED) +\] \1$", log, re.M | re.S):
        passed += verdict == "OK"
        failed += verdict == "FAILED"
        if verdict == "SKIPPED":
            skips.append((name, said.strip()))
    return passed, failed, [f"{name}: {reason}" for name, reason in skips]


class Summary:
    def __init__(self, results):
        self.results = results
        self.totals = collections.Counter()
        self.skips, self.repeats, self.causes = [], [], []

    def add(self, path, verdict):
        log = read(path)
        name = path.relative_to(self.results).with_suffix("")
        passed, failed, skips = cases(log)
        if verdict == "SKIP" and not skips:
            skips = [log.strip().partition("\n")[0]]
        elif verdict == "PASS":
            passed = passed or int(not skips)
        elif verdict != "SKIP":
            failed = max(failed, 1)
            print(f"\n==== {name} failed; the end of {path}:", *log.splitlines()[-LOG_LINES:], sep="\n")
        self.causes += [f"{name}: {test}: {' '.join(cause.split())[:CAUSE_WIDTH]}" for test, cause in re.findall(
            r"^(?:FAIL|ERROR): ([^\n]*)\n.*?^([\w.]*(?:Error|Expired|Miscount)\b.*?)\n\n[=-]{70}", log, re.M | re.S)]
        self.repeats += [f"{name}: {line}" for line in re.findall(r"measuring again: (.*)", log)]
        self.totals.update(passed=passed, failed=failed)
        self.skips += [f"{name}: {skip}" for skip in skips]

    def add_stage(self, status):
        outcome = {"0": "PASS", "77": "SKIP"}.get(read(status).strip(), "FAIL")
        failed_before = self.totals["failed"]
        files = sorted(status.with_suffix("").rglob("*.trs"))
        for result in files:
            verdict = re.search(r"^:global-test-result: (\w+)", read(result), re.M)
            self.add(result.with_suffix(".log"), verdict[1] if verdict else "ERROR")
        if not files or (outcome == "FAIL" and self.totals["failed"] == failed_before):
            self.add(status.with_suffix(".log"), outcome)


def main():
    summary = Summary(pathlib.Path(sys.argv[1]))
    for status in sorted(summary.results.glob("*.status")):
        summary.add_stage(status)
    for title, lines in (("Skipped", summary.skips), ("Measured again", summary.repeats), ("Failed", summary.causes)):
        if lines:
            print(f"\n{title}:", *lines, sep="\n  ")
    totals = summary.totals
    print(f"\n{totals['passed']} passed, {totals['failed']} failed, {len(summary.skips)} skipped")
    return 1 if totals["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
