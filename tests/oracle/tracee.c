#include "tests/oracle/tracee.h"

#include <signal.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "libop/base/error.h"
#include "tests/oracle/probe.h"

#define SPAWN_FLAGS (G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL)
#define GUEST_BASE 0x100000000000

bool tracee_read(void *tracee, u64 address, void *buffer, u32 size)
{
	const Tracee *self = tracee;
	struct iovec to = { buffer, size };
	struct iovec from = { (void *)(uintptr_t)(self->shadow->host_base + address), size };

	return process_vm_readv(self->pid, &to, 1, &from, 1, 0) == (ssize_t)size;
}

#ifdef __x86_64__
static void become_traced(gpointer data G_GNUC_UNUSED)
{
	personality(ADDR_NO_RANDOMIZE);
	ptrace(PTRACE_TRACEME, 0, NULL, NULL);
}

static State native_state(const Tracee *tracee)
{
	struct user_regs_struct r;

	ptrace(PTRACE_GETREGS, tracee->pid, NULL, &r);
	if (tracee->shadow->word_size == 4)
		return (State){ r.rip,
			        { (u32)r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi } };
	return (State){ r.rip,
		        { r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10,
		          r.r11, r.r12, r.r13, r.r14, r.r15 } };
}

static Answer ask_judge(void *tracee)
{
	const Tracee *self = tracee;

	return self->judge(self->data);
}

gboolean tracee_run_native(Tracee *tracee, char **argv, GError **error)
{
	const ShadowHost host = { tracee_read, ask_judge, tracee };
	int status;

	if (!g_spawn_async(NULL, argv, NULL, SPAWN_FLAGS, become_traced, NULL, &tracee->pid, error))
		return FALSE;
	while (waitpid(tracee->pid, &status, 0) > 0 && WIFSTOPPED(status)) {
		State state = native_state(tracee);
		long signal = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);

		if (shadow_step(tracee->shadow, &state, &host) && !signal)
			kill(tracee->pid, SIGUSR1);
		tracee->shadow->is_interrupted = signal != 0;
		ptrace(PTRACE_SINGLESTEP, tracee->pid, NULL, signal);
	}
	return g_spawn_check_wait_status(status, error);
}
#else
gboolean tracee_run_native(Tracee *tracee G_GNUC_UNUSED, char **argv, GError **error)
{
	return op_fail(error, "stepping through %s needs an x86-64 host", argv[0]);
}
#endif

static GStrv qemu_command(const char *qemu, const char *sysroot, char **argv)
{
	g_autoptr(GStrvBuilder) command = g_strv_builder_new();

	g_strv_builder_add_many(command, qemu, "-singlestep", "-d", "cpu,nochain", "-D", PROBE_LOG,
	                        "-B", G_STRINGIFY(GUEST_BASE), "-U", "LD_PRELOAD", "-seed", "1",
	                        NULL);
	if (sysroot)
		g_strv_builder_add_many(command, "-L", sysroot, NULL);
	g_strv_builder_addv(command, (const char **)argv);
	return g_strv_builder_end(command);
}

static GStrv probe_environment(void)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *folder = g_path_get_dirname(self);
	g_autofree char *probe = g_build_filename(folder, "probe.so", NULL);

	return g_environ_setenv(g_get_environ(), "LD_PRELOAD", probe, TRUE);
}

gboolean tracee_run_emulated(Tracee *tracee, const char *qemu, const char *sysroot, char **argv,
                             GError **error)
{
	g_auto(GStrv) command = qemu_command(qemu, sysroot, argv);
	g_auto(GStrv) environment = probe_environment();
	g_auto(OpFd) ours = -1;
	int ends[2], status;
	gboolean started;
	char request;

	tracee->shadow->host_base = GUEST_BASE;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return op_fail_errno(error, "cannot make a socket");
	ours = ends[0];
	started = g_spawn_async_with_pipes_and_fds(
		NULL, (const char **)command, (const char **)environment, SPAWN_FLAGS, NULL, NULL,
		-1, -1, -1, (int[]){ tracee->shadow_fd, ends[1] },
		(int[]){ PROBE_SHADOW_FD, PROBE_SOCKET_FD }, 2, &tracee->pid, NULL, NULL, NULL,
		error);
	close(ends[1]);
	if (!started)
		return FALSE;
	while (read(ours, &request, 1) == 1) {
		Answer answer = tracee->judge(tracee->data);

		if (write(ours, &answer, sizeof(answer)) < 0)
			break;
	}
	waitpid(tracee->pid, &status, 0);
	return g_spawn_check_wait_status(status, error);
}
