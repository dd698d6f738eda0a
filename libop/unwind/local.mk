libop_a_SOURCES += libop/unwind/source.h libop/unwind/unwinder.h
