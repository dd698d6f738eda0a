WARNINGS = -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wundef \
	-Wvla -Wwrite-strings -Wno-missing-field-initializers
if WERROR
WARNINGS += -Werror
endif

AM_CPPFLAGS = -include config.h -I$(srcdir) -DOP_DATADIR='"$(pkgdatadir)"' \
	$(GLIB_CFLAGS) $(POPT_CFLAGS) $(ELF_CFLAGS) $(DW_CFLAGS) $(ZSTD_CFLAGS) $(BPF_CFLAGS)
AM_CFLAGS = -std=gnu11 $(WARNINGS)
AM_LDFLAGS = -Wl,--as-needed

# libop.a is what recording needs too; libopreport.a is what only reports need.
noinst_LIBRARIES = libop.a
libop_a_SOURCES =
libopreport_a_SOURCES =
OP_LIBS = libop.a -lpfm $(DW_LIBS) $(ELF_LIBS) $(ZSTD_LIBS) $(XXHASH_LIBS) $(ZLIB_LIBS) $(ZYDIS_LIBS) \
	$(POPT_LIBS) $(GLIB_LIBS) -lm
REPORT_LIBS = libopreport.a libop.a $(REPORT_ARCHIVES) $(OP_LIBS) $(SYMBOL_LIBS)
if REPORTS
noinst_LIBRARIES += libopreport.a
endif

bin_PROGRAMS =
EXTRA_PROGRAMS =
dist_man_MANS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = debian docs install-packages

include kernel/local.mk
include libop/base/local.mk
include libop/image/local.mk
include libop/unwind/local.mk
include libop/unwind/flow/local.mk
include libop/samples/local.mk
include libop/track/local.mk
include libop/events/local.mk
include libop/symbols/local.mk
include events/local.mk
include daemon/local.mk
include pp/local.mk
include pp/import/local.mk
include pp/archive/local.mk
include completion/local.mk
include tests/local.mk
include bench/local.mk

install-data-local: install-events install-completions
uninstall-local: uninstall-events uninstall-completions
