/* Opening an event, and saying why that failed. */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libop/base/error.h"
#include "libop/events/host.h"
#include "libop/events/resolve.h"

/* From this level on, which is Debian's default, CAP_PERFMON is not enough. */
#define PARANOID_ADMIN_ONLY 3

int op_perf_open(struct perf_event_attr *attr, int pid, int cpu, unsigned long flags)
{
	return syscall(SYS_perf_event_open, attr, pid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);
}

gboolean op_perf_is_kernel_only(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE &&
	       (attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
	        attr->config == PERF_COUNT_SW_CPU_MIGRATIONS);
}

static gboolean is_denial(int cause)
{
	return cause == EACCES || cause == EPERM;
}

OpPerfAnswer op_perf_try(const struct perf_event_attr *wanted)
{
	struct perf_event_attr attr = *wanted;

	/* On a CPU first: a task's first event makes the kernel wait for an RCU grace period. */
	attr.disabled = 1;
	g_auto(OpFd) fd = op_perf_open(&attr, -1, sched_getcpu(), 0);
	if (fd < 0 && is_denial(errno))
		fd = op_perf_open(&attr, 0, -1, 0);
	if (fd < 0 && is_denial(errno)) {
		attr.exclude_kernel = attr.exclude_hv = 1;
		fd = op_perf_open(&attr, 0, -1, 0);
	}
	return fd >= 0 ? OP_PERF_WORKS : is_denial(errno) ? OP_PERF_DENIED : OP_PERF_LACKING;
}

gboolean op_has_capability(guint capability)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	syscall(SYS_capget, &header, sets);
	return (sets[CAP_TO_INDEX(capability)].effective & (1U << capability % 32)) != 0;
}

static gboolean is_probe(const struct perf_event_attr *attr)
{
	return attr->type == op_read_number_at(AT_FDCWD, OP_PMU_DIRECTORY "/uprobe/type", -1);
}

static char *explain_denial(const struct perf_event_attr *attr, int pid)
{
	int level = op_read_number_at(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", 2);
	int needed = pid == -1 ? 0 : attr->exclude_kernel ? 2 : 1;
	gboolean admin = op_has_capability(CAP_SYS_ADMIN);
	gboolean exempt = admin || (level < PARANOID_ADMIN_ONLY && op_has_capability(CAP_PERFMON));

	if (!admin && is_probe(attr))
		return g_strdup("probes need CAP_SYS_ADMIN, whatever kernel.perf_event_paranoid "
		                "says. Run as root");
	if (!exempt && pid > 0 && kill(pid, 0) && errno == EPERM)
		return g_strdup_printf(
			"process %d belongs to another user. Run as that user or as root", pid);
	if (!exempt && level > needed)
		return g_strdup_printf(
			"kernel.perf_event_paranoid is %d, which forbids %s. Run as root or with "
			"%s, or set \"sysctl kernel.perf_event_paranoid=%d\"",
			level,
			level >= PARANOID_ADMIN_ONLY ? "all profiling"
			: pid == -1                  ? "events on whole CPUs"
						     : "events in the kernel",
			level >= PARANOID_ADMIN_ONLY ? "CAP_SYS_ADMIN" : "CAP_PERFMON", needed);
	return g_strdup_printf(
		"permission is denied, though kernel.perf_event_paranoid is %d. A container's "
		"seccomp filter, a security module or a set-id target can do that. Run as root "
		"outside the container, or give it CAP_PERFMON",
		level);
}

static char *explain(const struct perf_event_attr *attr, int pid, int cause)
{
	gboolean is_hardware = attr->type == PERF_TYPE_HARDWARE ||
	                       attr->type == PERF_TYPE_HW_CACHE || attr->type == PERF_TYPE_RAW;

	if (is_denial(cause))
		return explain_denial(attr, pid);
	if (cause == ENOSYS)
		return g_strdup("this kernel has no perf events. It needs CONFIG_PERF_EVENTS");
	if (cause == ESRCH)
		return g_strdup_printf("there is no process %d", pid);
	if (cause == EMFILE)
		return g_strdup("too many files are open. Raise \"ulimit -n\"");
	if (cause == EBUSY)
		return g_strdup("another program has the counters to itself");
	if (is_hardware && !op_host()->has_counters)
		return g_strdup("this machine has no hardware counters, as is usual in a virtual "
		                "one. TIMER works everywhere, and ophelp lists the rest");
	if (is_hardware && cause == EOPNOTSUPP &&
	    (attr->sample_period || attr->exclude_kernel || attr->exclude_user))
		return g_strdup("this CPU's counters cannot interrupt, or cannot tell kernel from "
		                "user mode. TIMER can");
	if (is_hardware && (cause == ENOENT || cause == EINVAL || cause == EOPNOTSUPP))
		return g_strdup("this CPU does not have it. ophelp lists what it has");
	return g_strdup(g_strerror(cause));
}

gboolean op_perf_explain(const struct perf_event_attr *attr, int pid, const char *event,
                         GError **error)
{
	int cause = errno;
	g_autofree char *reason = explain(attr, pid, cause);

	g_set_error(error, OP_ERROR, cause, "Cannot open the event %s: %s.", event, reason);
	errno = cause;
	return FALSE;
}
