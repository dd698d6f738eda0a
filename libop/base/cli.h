/* What every command does alike: options, --version, and the form of its messages. */
#pragma once

#include <glib.h>
#include <popt.h>

G_DEFINE_AUTO_CLEANUP_FREE_FUNC(poptContext, poptFreeContext, NULL)

typedef struct {
	const char *name;      /* "opreport" */
	const char *arguments; /* for the usage line: "[OPTION...] [SPECIFICATION...]" */
	const char *example;   /* the closing lines of --help */
	const struct poptOption *options;
	gboolean runs_command; /* options end at the first other word; -h is help and -u usage */
} OpCommand;

/*
 * Parses a command line whose options all store through their pointers, and returns the other
 * words. Exits after --help, --usage, --version or a bad option.
 */
GStrv op_cli_parse(const OpCommand *command, int argc, char **argv);

void op_cli_print_version(void);

/* Prints one line on standard output, made harmless. */
void op_cli_print(const char *line);

/* Prints "TOOL error: MESSAGE", made harmless, and returns the exit status 1. */
int op_cli_error(const GError *error);

/* Prints "warning: MESSAGE", made harmless. */
void op_cli_warn(const char *format, ...) G_GNUC_PRINTF(1, 2);
