libop_a_SOURCES += libop/track/jit.c libop/track/jit.h libop/track/jitfile.c libop/track/jitfile.h \
	libop/track/jitlog.c libop/track/jitlog.h libop/track/jitrules.c libop/track/jitrules.h \
	libop/track/kallsyms.c libop/track/kallsyms.h \
	libop/track/kernel.c libop/track/kernel.h libop/track/kernel-frames.c \
	 libop/track/process.c libop/track/process.h \
	libop/track/procfs.c libop/track/procfs.h libop/track/record.c libop/track/record.h \
	libop/track/tracker.c libop/track/tracker.h libop/track/tracker-private.h libop/track/unwind.c
