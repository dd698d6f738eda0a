#include "daemon/bpf-names.h"

#include <bpf/bpf.h>

#include "libop/base/error.h"

#define MAX_SUBPROGRAMS 256

void op_name_bpf_programs(OpKernel *kernel)
{
	for (guint32 id = 0; bpf_prog_get_next_id(id, &id) == 0;) {
		g_auto(OpFd) fd = bpf_prog_get_fd_by_id(id);
		guint64 starts[MAX_SUBPROGRAMS] = { 0 };
		guint32 sizes[MAX_SUBPROGRAMS] = { 0 };
		struct bpf_prog_info info = { .nr_jited_ksyms = MAX_SUBPROGRAMS,
			                      .jited_ksyms = (uintptr_t)starts,
			                      .nr_jited_func_lens = MAX_SUBPROGRAMS,
			                      .jited_func_lens = (uintptr_t)sizes };
		guint32 size = sizeof(info);

		if (bpf_obj_get_info_by_fd(fd, &info, &size) < 0)
			continue;
		g_autofree char *name =
			g_strdup_printf("bpf_prog_%.*s", (int)sizeof(info.name), info.name);

		for (guint i = 0; i < MAX_SUBPROGRAMS && starts[i]; i++)
			op_kernel_set_program(kernel, starts[i], starts[i] + sizes[i], name);
	}
}
