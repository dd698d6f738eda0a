libop_a_SOURCES += \
	libop/unwind/flow/decoder.h
