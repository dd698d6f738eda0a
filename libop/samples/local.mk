libop_a_SOURCES += libop/samples/columns.c libop/samples/columns.h \
	libop/samples/decode.c libop/samples/decode.h libop/samples/encode.c \
	libop/samples/encode.h libop/samples/files.c libop/samples/files.h \
	libop/samples/format.c libop/samples/format.h libop/samples/paths.c \
	libop/samples/paths.h libop/samples/reader.c libop/samples/reader.h \
	libop/samples/sample.h libop/samples/scan.c libop/samples/scan.h libop/samples/session.c \
	libop/samples/session.h libop/samples/shelf.c libop/samples/shelf.h \
	libop/samples/store.c libop/samples/store.h libop/samples/table.c libop/samples/table.h \
	libop/samples/writer.c libop/samples/writer.h
