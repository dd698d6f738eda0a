# The oracle steps through programs and judges the walk at every instruction.
oracle_programs = tests/oracle/judge-walks tests/oracle/probe.so
check_SCRIPTS = $(oracle_programs)
EXTRA_PROGRAMS += tests/oracle/judge-walks tests/oracle/probe.so
CLEANFILES += $(oracle_programs)
tests_oracle_judge_walks_SOURCES = tests/oracle/judge.c tests/oracle/judge.h tests/oracle/main.c \
	tests/oracle/maps.c tests/oracle/maps.h tests/oracle/shadow.c tests/oracle/shadow.h \
	tests/oracle/tracee.c tests/oracle/tracee.h
tests_oracle_judge_walks_LDADD = $(OP_LIBS)
tests_oracle_probe_so_SOURCES = tests/oracle/probe.c tests/oracle/probe.h tests/oracle/shadow.c
tests_oracle_probe_so_CFLAGS = $(AM_CFLAGS) -fPIC
# QEMU has no sanitizer runtime, so these flags have to come after the user's.
tests/oracle/probe_so-%.o: override CFLAGS += -fno-sanitize=all
tests_oracle_probe_so_LINK = $(CC) -shared -o $@
tests_oracle_probe_so_LDADD =
EXTRA_DIST += tests/oracle/generate.py tests/oracle/matrix.py

ORACLE_SEED = 0
.PHONY: oracle bench-oracle
oracle: $(oracle_programs)
bench-oracle: oracle
	$(AM_TESTS_ENVIRONMENT) python3 -B $(srcdir)/tests/oracle/matrix.py --seed $(ORACLE_SEED) \
		--count 40 --jobs $$(nproc) --stock

TESTS += tests/system/test_import_core.py tests/system/test_meta.py \
	tests/system/test_oracle.py
EXTRA_DIST += tests/programs/dump-core.c tests/programs/dump-kernel.c
