if REPORTS
bin_PROGRAMS += oparchive
endif
dist_man_MANS += docs/man/oparchive.1
oparchive_SOURCES = pp/archive/binaries.c pp/archive/binaries.h pp/archive/excerpt.c \
	pp/archive/excerpt.h pp/archive/oparchive.c
oparchive_LDADD = $(REPORT_LIBS)
