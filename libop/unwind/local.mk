libop_a_SOURCES += libop/unwind/imports.c libop/unwind/reach.c libop/unwind/reach.h libop/unwind/scan.c \
	libop/unwind/scan.h libop/unwind/source.h \
	libop/unwind/unwinder.h
libop_a_SOURCES += libop/unwind/backends.c libop/unwind/target.c libop/unwind/target.h \
	libop/unwind/trampolines.c libop/unwind/unwinder.c
libop_a_SOURCES += libop/unwind/cfi/cfi.h libop/unwind/cfi/entry.c libop/unwind/cfi/expression.c \
	libop/unwind/cfi/program.c libop/unwind/cfi/rule.c libop/unwind/cfi/section.c \
	libop/unwind/cfi/table.c
libop_a_SOURCES += libop/unwind/generated.c libop/unwind/generated.h libop/unwind/go/rules.c \
	libop/unwind/go/table.c libop/unwind/go/table.h
libop_a_SOURCES += libop/unwind/x86/backend.c libop/unwind/x86/decode.c libop/unwind/x86/flow.c \
	libop/unwind/x86/libc.c libop/unwind/x86/lookahead.c libop/unwind/x86/plt.c libop/unwind/x86/v8.c \
	libop/unwind/x86/mistakes.c libop/unwind/x86/summary.c libop/unwind/x86/x86.h
libop_a_SOURCES += libop/unwind/code.c libop/unwind/code.h libop/unwind/space.c \
	libop/unwind/space.h libop/unwind/table.c libop/unwind/table.h
libop_a_SOURCES += libop/unwind/arm64/arm64.h libop/unwind/arm64/backend.c libop/unwind/arm64/decode.c
libop_a_SOURCES += libop/unwind/metag/backend.c libop/unwind/metag/decode.c libop/unwind/metag/metag.h
