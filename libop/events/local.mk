libop_a_SOURCES += libop/events/call.c libop/events/cpu.c libop/events/cpu.h libop/events/files.c \
	libop/events/files.h libop/events/host.c libop/events/host.h libop/events/listing.c \
	libop/events/listing.h libop/events/lists.c libop/events/nearest.c libop/events/nearest.h \
	libop/events/perf.c libop/events/pfm.c libop/events/pfm.h libop/events/portable.c \
	libop/events/probes.h libop/events/resolve.c libop/events/resolve.h libop/events/spec.c \
	libop/events/spec.h libop/events/tracepoint.c
