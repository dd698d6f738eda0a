check_PROGRAMS += tests/unit/sample-files tests/unit/sessions
EXTRA_DIST += tests/data/oprofile-session.tar.gz
