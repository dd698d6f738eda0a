#include "libop/base/cli.h"

#include <stdio.h>
#include <stdlib.h>

#include "libop/base/error.h"
#include "libop/base/text.h"

enum {
	HELP = 1,
	USAGE,
	SHOW_VERSION
};

static poptContext open_context(const OpCommand *command, const struct poptOption *table, int argc,
                                char **argv)
{
	poptContext context =
		poptGetContext(command->name, argc, (const char **)argv, table,
	                       command->runs_command ? POPT_CONTEXT_POSIXMEHARDER : 0);

	poptSetOtherOptionHelp(context, command->arguments);
	return context;
}

GStrv op_cli_parse(const OpCommand *command, int argc, char **argv)
{
	struct poptOption table[] = { { NULL, 0, POPT_ARG_INCLUDE_TABLE, (void *)command->options },
		                      { "version", 'v', POPT_ARG_NONE, NULL, SHOW_VERSION,
		                        "show the version" },
		                      { "usage", command->runs_command ? 'u' : 0, POPT_ARG_NONE,
		                        NULL, USAGE, "list the options" },
		                      { "help", '?', POPT_ARG_NONE, NULL, HELP, "show this help" },
		                      { NULL, command->runs_command ? 'h' : 0,
		                        POPT_ARG_NONE | POPT_ARGFLAG_DOC_HIDDEN, NULL, HELP },
		                      POPT_TABLEEND };
	g_auto(poptContext) context = open_context(command, table, argc, argv);
	g_autoptr(GError) error = NULL;

	g_set_prgname(command->name);
	int result = poptGetNextOpt(context);
	switch (result) {
	case -1:
		return poptPeekArg(context) ? g_strdupv((GStrv)poptGetArgs(context))
		                            : g_new0(char *, 1);
	case HELP:
		poptPrintHelp(context, stdout, 0);
		printf("\nExample:\n%s\n", command->example);
		break;
	case USAGE:
		poptPrintUsage(context, stdout, 0);
		break;
	case SHOW_VERSION:
		op_cli_print_version();
		break;
	default:
		op_fail(&error, "%s: %s. See %s --help.",
		        poptBadOption(context, POPT_BADOPTION_NOALIAS), poptStrerror(result),
		        command->name);
		exit(op_cli_error(error));
	}
	exit(EXIT_SUCCESS);
}

void op_cli_print_version(void)
{
	printf("%s: " PACKAGE_STRING " compiled on " __DATE__ " " __TIME__ "\n", g_get_prgname());
}

void op_cli_print(const char *line)
{
	g_autofree char *harmless = op_text(line);

	puts(harmless);
}

int op_cli_error(const GError *error)
{
	g_autofree char *message = op_text(error->message);

	fprintf(stderr, "%s error: %s\n", g_get_prgname(), message);
	return EXIT_FAILURE;
}

void op_cli_warn(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *raw = g_strdup_vprintf(format, args);
	va_end(args);
	g_autofree char *message = op_text(raw);
	fprintf(stderr, "warning: %s\n", message);
}
