check_PROGRAMS += tests/unit/events
TESTS += tests/system/test_completion.py tests/system/test_html.py \
	tests/system/test_ocount.py tests/system/test_ophelp.py
EXTRA_DIST += tests/check-install tests/programs/touch-pages.c
