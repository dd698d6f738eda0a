check_PROGRAMS += tests/unit/sample-files tests/unit/sessions
TESTS += tests/system/test_import_oprofile.py tests/system/test_import_perf.py \
	tests/system/test_limits.py tests/system/test_oparchive.py tests/system/test_stored_session.py \
	tests/system/test_overlap.py
EXTRA_DIST += tests/data/oprofile-session.tar.gz tests/programs/bare-split.c
EXTRA_DIST += tests/data/session-v1

.PHONY: stress-files
stress-files: opreport$(EXEEXT) tests/tools/make-session$(EXEEXT)
	$(AM_TESTS_ENVIRONMENT) python3 -B $(srcdir)/bench/stress_files.py
