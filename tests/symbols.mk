check_PROGRAMS += tests/unit/symbols
TESTS += tests/system/test_names.py tests/system/test_name_sources.py \
	tests/system/test_source_lines.py tests/system/test_annotate.py \
	tests/system/test_exchange_formats.py

check_SCRIPTS += tests/support/invent-session
EXTRA_PROGRAMS += tests/support/invent-session
CLEANFILES += tests/support/invent-session
tests_support_invent_session_LDADD = $(OP_LIBS)
EXTRA_DIST += tests/programs/names
