#include <fcntl.h>
#include <stdint.h>
#include <unistd.h>

#include "libop/base/error.h"
#include "tests/fuzz/fuzz.h"

static const struct {
	const char *name;
	void (*run)(OpBytes input);
} targets[] = {
	{ "sample-file", fuzz_sample_file },
	{ "sample-block", fuzz_sample_block },
	{ "perf-data", fuzz_perf_data },
	{ "core", fuzz_core },
	{ "oprofile", fuzz_oprofile },
	{ "unwind", fuzz_unwind },
	{ "table", fuzz_table },
	{ "machine-code", fuzz_machine_code },
	{ "symbols", fuzz_symbols },
	{ "demangle", fuzz_demangle },
	{ "generated-code", fuzz_generated_code },
	{ "jit-log", fuzz_jit_log },
	{ "event-files", fuzz_event_files },
	{ "event-spec", fuzz_event_spec },
	{ "call-site", fuzz_call_site },
	{ "profile-spec", fuzz_profile_spec },
	{ "daemonrc", fuzz_daemonrc },
	{ "control", fuzz_control },
	{ "proc", fuzz_proc },
};

static void (*target)(OpBytes input);
static char *scratch;
static char *root;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

const char *fuzz_scratch(void)
{
	return scratch;
}

const char *fuzz_root(void)
{
	return root;
}

char *fuzz_write(const char *name, OpBytes contents)
{
	char *path = g_build_filename(scratch, name, NULL);
	g_autofree char *folder = g_path_get_dirname(path);

	g_mkdir_with_parents(folder, 0700);
	unlink(path);
	g_auto(OpFd) fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
	if (fd >= 0 && write(fd, contents.at, op_bytes_left(&contents)) < 0)
		g_error("cannot write %s", path);
	return path;
}

char *fuzz_take_text(OpBytes *input)
{
	char *text = g_strndup((const char *)input->at, op_bytes_left(input));

	op_bytes_string(input);
	return text;
}

void fuzz_write_texts(const char *const *names, OpBytes *input)
{
	for (; *names; names++) {
		g_autofree char *text = fuzz_take_text(input);

		g_free(fuzz_write(*names, op_bytes(text, strlen(text), FALSE)));
	}
}

int LLVMFuzzerInitialize(int *argc G_GNUC_UNUSED, char ***argv G_GNUC_UNUSED)
{
	for (gsize i = 0; i < G_N_ELEMENTS(targets); i++) {
		if (g_strcmp0(g_getenv("FUZZ_TARGET"), targets[i].name) == 0)
			target = targets[i].run;
	}
	scratch = g_dir_make_tmp("opwalk-fuzz-XXXXXX", NULL);
	if (!target || !scratch || !g_getenv("FUZZ_ROOT"))
		g_error("FUZZ_TARGET must name a target, and FUZZ_ROOT the seeds' binaries");
	root = g_canonicalize_filename(g_getenv("FUZZ_ROOT"), NULL);
	g_setenv("HOME", scratch, TRUE);
	g_setenv("PATH", root, TRUE);
	g_unsetenv("XDG_CACHE_HOME");
	g_unsetenv("DEBUGINFOD_URLS");
	g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	target(op_bytes(data, size, FALSE));
	return 0;
}
