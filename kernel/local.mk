libop_a_SOURCES += kernel/types.h kernel/arch.h kernel/cursor.h kernel/limits.h kernel/rule.h \
	kernel/table.h kernel/walk.h kernel/arch/arm/arch.h kernel/arch/arm64/arch.h kernel/arch/metag/arch.h \
	kernel/arch/mips/arch.h kernel/arch/x86/arch.h

# The hook takes its architecture as data, so one object serves every machine of a byte order.
HOOK_FILES = kernel/hook.bpf.c kernel/hook.h kernel/hook-cache.bpf.h kernel/hook-maps.bpf.h \
	kernel/hook-snapshot.bpf.h kernel/hook-tasks.bpf.h kernel/hook-walk.bpf.h \
	kernel/hook-window.bpf.h
HOOK_FLAGS = -target $(BPF_TARGET) -mcpu=v2 -O2 -g -ffreestanding -Wall -Wno-sign-compare \
	-DHOST_WORD_SIZE=$(HOST_WORD_SIZE) -I$(srcdir) $(BPF_CFLAGS) $(BPF_SYSTEM_INCLUDES)
if WERROR
HOOK_FLAGS += -Werror
endif
EXTRA_DIST += $(HOOK_FILES)
BUILT_SOURCES += kernel/hook.skel.h
CLEANFILES += kernel/hook.skel.h kernel/hook.bpf.o kernel/hook.debug.o

# bpftool's linker leaves out the DWARF and keeps the BTF.
kernel/hook.skel.h: $(HOOK_FILES) kernel/arch.h kernel/cursor.h kernel/rule.h kernel/table.h \
		kernel/limits.h kernel/types.h kernel/walk.h
	$(AM_V_GEN)$(MKDIR_P) kernel && \
	$(BPF_CC) $(HOOK_FLAGS) -fdebug-prefix-map=$(srcdir)=. -c $(srcdir)/kernel/hook.bpf.c -o kernel/hook.debug.o && \
	$(BPFTOOL) gen object kernel/hook.bpf.o kernel/hook.debug.o && \
	$(BPFTOOL) gen skeleton kernel/hook.bpf.o name opw_hook >$@.tmp && mv $@.tmp $@
