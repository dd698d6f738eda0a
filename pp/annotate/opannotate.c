/* opannotate: source or assembly, with the samples of each line. */
#include <stdlib.h>

#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "pp/annotate/annotate.h"
#include "pp/heap.h"
#include "pp/output.h"

static OpAnnotateOptions chosen;
static char **search_dirs, **base_dirs, **include_files, **exclude_files, **objdump_params;

static const struct poptOption options[] = {
	{ "source", 's', POPT_ARG_NONE, &chosen.source, 0, "list the source" },
	{ "assembly", 'a', POPT_ARG_NONE, &chosen.assembly, 0, "list the assembly" },
	{ "inclusive", 0, POPT_ARG_NONE, &chosen.inclusive, 0,
	  "count on each source line what it calls, too" },
	{ "output-dir", 'o', POPT_ARG_STRING, &chosen.output_dir, 0,
	  "write each source file under DIR", "DIR" },
	{ "search-dirs", 'd', POPT_ARG_ARGV, &search_dirs, 0, "look for source files in these",
	  "DIR,..." },
	{ "base-dirs", 'b', POPT_ARG_ARGV, &base_dirs, 0,
	  "strip these from source paths before searching", "DIR,..." },
	{ "include-file", 0, POPT_ARG_ARGV, &include_files, 0, "list only these source files",
	  "GLOB,..." },
	{ "exclude-file", 0, POPT_ARG_ARGV, &exclude_files, 0, "leave out these source files",
	  "GLOB,..." },
	{ "objdump-params", 0, POPT_ARG_ARGV, &objdump_params, 0,
	  "objdump's -M OPTIONS, --show-raw-insn or -S", "PARAMS" },
	{ NULL, 0, POPT_ARG_INCLUDE_TABLE, op_symbol_options },
	{ NULL, 0, POPT_ARG_INCLUDE_TABLE, op_dependent_options },
	{ NULL, 0, POPT_ARG_INCLUDE_TABLE, op_threshold_options },
	{ NULL, 0, POPT_ARG_INCLUDE_TABLE, op_session_options },
	POPT_TABLEEND
};

static GStrv split_lists(char *const *lists)
{
	static char *none[] = { NULL };

	return lists ? op_join_lists(lists) : none;
}

/* Reads those of objdump's parameters that bear on a listing. `machine` collects each -M. */
static gboolean parse_objdump_params(const char *params, GString *machine, GError **error)
{
	static const char *const implied[] = {
		"-d",     "--disassemble",      "-C", "--demangle", "-w",
		"--wide", "--no-show-raw-insn", "",   NULL
	};
	static const char long_form[] = "--disassembler-options=";
	g_auto(GStrv) words = g_strsplit_set(params, " \t,", -1);
	gboolean is_in_machine_list = FALSE;

	for (GStrv next = words; *next; next++) {
		const char *word = *next;

		if (g_str_has_prefix(word, "-M") || g_str_has_prefix(word, long_form)) {
			word += word[1] == 'M' ? 2 : strlen(long_form);
			is_in_machine_list = TRUE;
		}
		if (is_in_machine_list && *word && *word != '-')
			g_string_append_printf(machine, "%s%s", machine->len ? "," : "", word);
		else if (g_str_equal(word, "--show-raw-insn"))
			chosen.disassembly.shows_bytes = TRUE;
		else if (g_str_equal(word, "-S") || g_str_equal(word, "--source"))
			chosen.source = TRUE;
		else if (!g_strv_contains(implied, word))
			return op_fail(error,
			               "--objdump-params takes -M OPTIONS, --show-raw-insn and -S, "
			               "but not %s.",
			               word);
	}
	chosen.disassembly.machine_options = machine->len ? machine->str : NULL;
	return TRUE;
}

static gboolean check_options(GError **error)
{
	if (!chosen.source && !chosen.assembly)
		return op_fail(error, "Choose a listing: --source, --assembly or both.");
	if (chosen.assembly && chosen.output_dir)
		return op_fail(error,
		               "--output-dir is for source files; it cannot go with --assembly.");
	if (chosen.assembly && chosen.inclusive)
		return op_fail(error,
		               "--inclusive is for source lines; it cannot go with --assembly.");
	if (chosen.output_dir && !*chosen.output_dir)
		return op_fail(error, "--output-dir needs the name of a folder.");
	if (!chosen.assembly && chosen.objdump_params)
		return op_fail(error, "--objdump-params needs --assembly.");
	if (chosen.base_dirs[0] && !chosen.search_dirs[0])
		return op_fail(error,
		               "--base-dirs needs --search-dirs, to say where the files are now.");
	return TRUE;
}

static gboolean annotate(const OpProfile *profile, GError **error)
{
	g_autoptr(OpOutput) output = op_output_open(NULL, error);
	g_auto(OpAnnotation) annotation;

	op_annotation_init(&annotation, profile, &chosen);

	gboolean done = output &&
	                (chosen.assembly ? op_annotate_assembly : op_annotate_source)(
				&annotation, op_output_stream(output), error) &&
	                op_output_commit(output, error);

	op_source_warn(&annotation);
	return done;
}

static gboolean run(const char *const *words, GError **error)
{
	g_autoptr(GString) machine = g_string_new(NULL);

	if (!check_options(error) ||
	    (chosen.objdump_params && !parse_objdump_params(chosen.objdump_params, machine, error)))
		return FALSE;

	OpNeeds needs = { chosen.inclusive ? OP_STACKS_WHOLE : OP_STACKS_NONE, OP_GRAIN_ADDRESS,
		          .inlines = chosen.inclusive, .lines = !chosen.assembly };
	g_autoptr(OpQuery) query = op_query_new(words, error);

	if (!query)
		return FALSE;
	if (query->side_count > 1)
		return op_fail(error,
		               "A listing cannot show a differential profile. Use opreport.");

	g_autoptr(OpProfile) profile = op_profile_load(query, &needs, error);

	if (!profile || !op_profile_require_samples(profile, error))
		return FALSE;

	gboolean done = annotate(profile, error);

	op_profile_warn(profile);
	return done;
}

int main(int argc, char **argv)
{
	static const OpCommand command = {
		.name = "opannotate",
		.arguments = "--source|--assembly [OPTION...] [SPECIFICATION...]",
		.example = "  opannotate --source ./server\n  opannotate --assembly -i "
			   "parse_header ./server",
		.options = options,
	};

	op_heap_prepare();

	g_autofree char *command_line = g_strjoinv(" ", argv);
	g_auto(GStrv) words = op_cli_parse(&command, argc, argv);
	g_autofree char *params = objdump_params ? g_strjoinv(" ", objdump_params) : NULL;
	g_autoptr(GError) error = NULL;

	chosen.command_line = command_line;
	chosen.objdump_params = params;
	chosen.search_dirs = split_lists(search_dirs);
	chosen.base_dirs = split_lists(base_dirs);
	chosen.include_files = split_lists(include_files);
	chosen.exclude_files = split_lists(exclude_files);
	return run((const char *const *)words, &error) ? EXIT_SUCCESS : op_cli_error(error);
}
