check_PROGRAMS += tests/unit/model
EXTRA_PROGRAMS += tests/tools/make-session
check_SCRIPTS += tests/tools/make-session$(EXEEXT)
CLEANFILES += tests/tools/make-session$(EXEEXT)
EXTRA_DIST += tests/programs/inlined-loop.c
TESTS += tests/system/test_opreport_recorded.py \
	tests/system/test_opreport_selection.py tests/system/test_opreport_stacks.py \
	tests/system/test_opreport_tables.py
