/* judge-walks: runs a program and judges the walk of its stack at every instruction. */
#include <sched.h>
#include <sys/mman.h>

#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "tests/oracle/judge.h"

/* Register numbers are repeated here so that a mistake in kernel/arch/ shows. */
static const struct {
	const char *arch;
	Family family;
	guint word_size, sp, link;
	const char *qemu[2]; /* little-endian, big-endian */
} machines[] = {
	{ "x86-64", FAMILY_X86, 8, 7 },
	{ "i386", FAMILY_X86, 4, 4 },
	{ "arm", FAMILY_ARM, 4, 13, 14, { "qemu-arm" } },
	{ "arm64", FAMILY_ARM64, 8, 31, 30, { "qemu-aarch64" } },
	{ "mips", FAMILY_MIPS, 4, 29, 31, { "qemu-mipsel", "qemu-mips" } },
	{ "mips64", FAMILY_MIPS, 8, 29, 31, { "qemu-mips64el", "qemu-mips64" } },
};

static char *sysroot;
static int interrupt_every, code_damage, shown = 5;
static Damage stack_damage;

static const struct poptOption options[] = {
	{ "sysroot", 'L', POPT_ARG_STRING, &sysroot, 0, "where the libraries are", "DIR" },
	{ "interrupt", 0, POPT_ARG_INT, &interrupt_every, 0,
	  "after the program's first signal, send SIGUSR1 about every N instructions", "N" },
	{ "damage-stack", 0, POPT_ARG_INT, &stack_damage.one_word_in, 0,
	  "overwrite one stack word in N", "N" },
	{ "swap-returns", 0, POPT_ARG_NONE, &stack_damage.swaps_returns, 0,
	  "overwrite one return address with another" },
	{ "damage-code", 0, POPT_ARG_INT, &code_damage, 0, "overwrite one code byte in N", "N" },
	{ "show", 0, POPT_ARG_INT, &shown, 0, "places to list of each kind (5)", "N" },
	POPT_TABLEEND
};

static gboolean share_shadow(Tracee *tracee, GError **error)
{
	tracee->shadow_fd = memfd_create("shadow", MFD_CLOEXEC);
	if (ftruncate(tracee->shadow_fd, sizeof(Shadow)) < 0)
		return op_fail_errno(error, "cannot make the shadow stack");
	tracee->shadow = mmap(NULL, sizeof(Shadow), PROT_READ | PROT_WRITE, MAP_SHARED,
	                      tracee->shadow_fd, 0);
	return tracee->shadow != MAP_FAILED || op_fail_errno(error, "cannot map the shadow stack");
}

/* The judge and the program take turns, which is far quicker on one CPU. */
static void stay_on_this_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

static gboolean run(Tracee *tracee, OpImage *program, char **argv, GError **error)
{
	const struct opw_arch *arch = op_image_arch(program);
	Shadow *shadow = tracee->shadow;

	for (gsize i = 0; arch && i < G_N_ELEMENTS(machines); i++) {
		const char *qemu = machines[i].qemu[op_image_is_big_endian(program)];

		if (strcmp(machines[i].arch, arch->name) != 0)
			continue;
		shadow->family = machines[i].family;
		shadow->word_size = machines[i].word_size;
		shadow->sp_reg = machines[i].sp;
		shadow->link_reg = machines[i].link;
		shadow->big_endian = op_image_is_big_endian(program);
		shadow->interrupt_every = interrupt_every;
		if (shadow->family == FAMILY_X86)
			return tracee_run_native(tracee, argv, error);
		if (qemu)
			return tracee_run_emulated(tracee, qemu, sysroot, argv, error);
	}
	return op_fail(error, "cannot step through programs like %s", argv[0]);
}

int main(int argc, char **argv)
{
	const OpCommand command = { "judge-walks", "[OPTION...] PROGRAM [ARGUMENT...]",
		                    "Example: judge-walks -L /usr/arm-linux-gnueabihf ./a.out",
		                    options, TRUE };
	g_auto(GStrv) words = op_cli_parse(&command, argc, argv);
	g_autoptr(GError) error = NULL;
	g_autoptr(OpImage) program = NULL;
	Tracee tracee = { .judge = judge_state };
	Maps *maps;

	if (!words || !words[0])
		op_fail(&error, "name a program to run");
	else
		program = op_image_open(words[0], &error);
	if (!program || !share_shadow(&tracee, &error))
		return op_cli_error(error);
	maps = maps_new(&tracee, op_image_arch(program), sysroot, code_damage);
	tracee.data = judge_new(&tracee, op_image_arch(program), maps, stack_damage);
	stay_on_this_cpu();
	run(&tracee, program, words, &error);
	judge_report(tracee.data, shown);
	judge_free(tracee.data);
	maps_free(maps);
	return error ? op_cli_error(error) : 0;
}
