# The model goes into libopreport.a. Each of opreport's formats goes into opreport_SOURCES.
libopreport_a_SOURCES += pp/block.c pp/explain.c pp/load.c pp/model.c pp/model.h pp/output.c \
	pp/output.h pp/profile.h pp/query.c pp/query.h pp/set.c pp/set.h pp/sources.c \
	pp/sources.h pp/spec.c pp/spec.h pp/when.c pp/when.h

if REPORTS
bin_PROGRAMS += opreport
endif
opreport_SOURCES = pp/opreport.c pp/columns.c pp/columns.h pp/format.c pp/format.h pp/listing.c \
	pp/listing.h pp/watch.c pp/watch.h
opreport_SOURCES += pp/folded.c pp/health.c pp/summary.c pp/symbol-table.c pp/tree.c pp/xml.c
opreport_LDADD = $(REPORT_LIBS)
