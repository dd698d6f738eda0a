# Unit tests are CMocka programs. System tests are Python files that drive the built tools.
check_PROGRAMS =
LDADD = $(REPORT_LIBS) $(CMOCKA_LIBS)
TESTS = $(check_PROGRAMS)
TEST_EXTENSIONS = .py
PY_LOG_COMPILER = python3 -B
AM_TESTS_ENVIRONMENT = export OPWALK_BUILD='$(abs_builddir)' OPWALK_SOURCE='$(abs_srcdir)' \
	OPROFILE_EVENTS_DIR='$(abs_srcdir)/events' PYTHONPATH='$(abs_srcdir)/tests/support';
# Not the folders: `make dist` would add what the build left in its own copies of them.
EXTRA_DIST += $(srcdir)/tests/support/*.[ch] $(srcdir)/tests/support/*.py $(srcdir)/tests/system/*.py

clean-local:
	rm -rf fuzz oracle-cases tests/go-cache

include tests/samples.mk
include tests/unwind.mk
include tests/boards.mk
include tests/oracle.mk
include tests/guest.mk
include tests/symbols.mk
include tests/reports.mk
include tests/events.mk
include tests/recording.mk
include tests/fuzz/local.mk
include tests/lint.mk
