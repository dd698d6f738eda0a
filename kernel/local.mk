libop_a_SOURCES += kernel/types.h kernel/arch.h kernel/cursor.h kernel/rule.h kernel/table.h kernel/walk.h \
	kernel/arch/arm/arch.h kernel/arch/arm64/arch.h kernel/arch/metag/arch.h \
	kernel/arch/mips/arch.h kernel/arch/x86/arch.h
