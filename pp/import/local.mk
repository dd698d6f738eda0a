# The kinds of input go into libopreport.a, so that fuzzers can link them.
libopreport_a_SOURCES += pp/import/import.c pp/import/import.h
libopreport_a_SOURCES += pp/import/oprofile.c pp/import/oprofile-cpu.c pp/import/oprofile-file.c \
	pp/import/oprofile-file.h pp/import/oprofile-tree.c pp/import/oprofile-tree.h
libopreport_a_SOURCES += pp/import/perf.c pp/import/perf-code.c pp/import/perf-code.h \
	pp/import/perf-header.c pp/import/perf-header.h pp/import/perf-kernel.c \
	pp/import/perf-stream.c pp/import/perf-stream.h
libopreport_a_SOURCES += pp/import/core.c pp/import/core-code.c pp/import/core-code.h \
	pp/import/core-file.c pp/import/core-file.h pp/import/core-kernel.c pp/import/core-kernel.h \
	pp/import/core-search.c pp/import/core-search.h

if REPORTS
bin_PROGRAMS += opimport
endif
dist_man_MANS += docs/man/opimport.1
opimport_SOURCES = pp/import/opimport.c
opimport_LDADD = $(REPORT_LIBS)
