# The shared libbfd is private to one release of binutils, and loading it slows a short report.
SYMBOL_LIBS = -l:libbfd.a $(SFRAME_LIBS) -liberty $(ZSTD_LIBS) $(ZLIB_LIBS) $(LZMA_LIBS) $(DEFLATE_LIBS)

libopreport_a_SOURCES += \
	libop/symbols/alias.c libop/symbols/alias.h \
	libop/symbols/debuginfod.c \
	libop/symbols/demangle.c libop/symbols/demangle.h \
	libop/symbols/disassemble.c libop/symbols/disassemble.h \
	libop/symbols/dwarf-file.c libop/symbols/dwarf-file.h \
	libop/symbols/dynamic.c \
	libop/symbols/functions.c libop/symbols/functions.h \
	libop/symbols/lines.c libop/symbols/lines.h \
	libop/symbols/locate.c libop/symbols/locate.h \
	libop/symbols/minidebug.c \
	libop/symbols/plt.c libop/symbols/plt.h \
	libop/symbols/ranges.c libop/symbols/ranges.h \
	libop/symbols/symbols.c libop/symbols/symbols.h \
	libop/symbols/symtab.c libop/symbols/symtab.h \
	libop/symbols/window.h
