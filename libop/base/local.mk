libop_a_SOURCES += libop/base/arch.c libop/base/arch.h libop/base/bytes.h libop/base/cli.c \
	libop/base/cli.h libop/base/error.c libop/base/error.h libop/base/lines.c libop/base/lines.h \
	libop/base/machine.h libop/base/sort.c libop/base/sort.h libop/base/text.c libop/base/text.h
