check_PROGRAMS += tests/unit/sample-files tests/unit/sessions
TESTS += tests/system/test_import_oprofile.py tests/system/test_import_perf.py \
	tests/system/test_oparchive.py
EXTRA_DIST += tests/data/oprofile-session.tar.gz tests/programs/bare-split.c
