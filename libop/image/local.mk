libop_a_SOURCES += libop/image/bare.c libop/image/bare.h libop/image/symbol.c
libop_a_SOURCES += libop/image/debugfile.c libop/image/identity.c libop/image/identity.h \
	libop/image/image.c libop/image/image.h libop/image/open.c
