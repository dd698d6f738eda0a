# The model goes into libopreport.a. Each of opreport's formats goes into opreport_SOURCES.
libopreport_a_SOURCES += pp/block.c pp/block-recall.c pp/block-recall.h pp/block-stacks.c \
	pp/block-stacks.h pp/explain.c pp/finish.c pp/heading.c pp/heap.c pp/heap.h pp/load.c \
	pp/model.c pp/model.h pp/output.c pp/output.h pp/print.c pp/print.h pp/profile.h \
	pp/query.c pp/query.h pp/set.c pp/set.h pp/sources.c pp/sources.h pp/spec.c pp/spec.h \
	pp/stack-tree.c pp/stack-tree.h pp/warn.c pp/when.c pp/when.h

if REPORTS
bin_PROGRAMS += opreport
dist_man_MANS += docs/man/opreport.1
endif
opreport_SOURCES = pp/opreport.c pp/columns.c pp/columns.h pp/format.c pp/format.h \
	pp/listing.c pp/listing.h pp/watch.c pp/watch.h
opreport_SOURCES += pp/folded.c pp/health.c pp/summary.c pp/symbol-table.c pp/tree.c
opreport_SOURCES += pp/xml/heading.c pp/xml/markup.h pp/xml/xml.c
opreport_SOURCES += pp/callgrind.c pp/json.c pp/pprof.c
nodist_opreport_SOURCES = pp/pprof.pb-c.c pp/pprof.pb-c.h
opreport_LDADD = $(REPORT_LIBS) $(PROTOBUF_LIBS) $(YAJL_LIBS)
include pp/html/local.mk

EXTRA_DIST += pp/pprof.proto
CLEANFILES += pp/pprof.pb-c.c pp/pprof.pb-c.h
pp/pprof.pb-c.h: pp/pprof.proto
	$(AM_V_GEN)$(PROTOC_C) -I$(srcdir) --c_out=. $(srcdir)/pp/pprof.proto
pp/pprof.pb-c.c: pp/pprof.pb-c.h

if REPORTS
BUILT_SOURCES += pp/pprof.pb-c.h
bin_PROGRAMS += opannotate opgprof
dist_man_MANS += docs/man/opannotate.1 docs/man/opgprof.1
endif
opannotate_SOURCES = pp/annotate/opannotate.c pp/annotate/annotate.c pp/annotate/annotate.h \
	pp/annotate/assembly.c pp/annotate/files.c pp/annotate/source.c
# The libbfd that goes with libopcodes must come before the one in SYMBOL_LIBS.
opannotate_LDADD = libopreport.a $(OPCODES_LIBS) $(REPORT_LIBS)
opgprof_SOURCES = pp/opgprof.c
opgprof_LDADD = $(REPORT_LIBS)
