/*
 * Commands and their options. One description of a command drives its parsing,
 * its errors and its --help. A command's file defines it; main.c lists it.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"

/* Given as --name, --name VALUE or --name=VALUE; never abbreviated. */
struct cli_option {
	const char *name;  /* without dashes; NULL ends a table */
	const char *value; /* what help calls the value; NULL for a switch */
	const char *help;  /* a phrase, wrapped when shown */
	bool repeatable;
	char letter; /* optional: -x, -x VALUE or -xVALUE */
};

/* Words of the command line, in order, with a NULL after the last. */
struct cli_list {
	const char **items;
	size_t count;
};

struct cli_args {
	const struct cli_command *command;
	struct cli_list *values; /* one for each of the command's options */
	struct cli_list operands;
	bool help; /* was asked for; nothing after it was read */
};

#define CLI_UNLIMITED SIZE_MAX
#define EXIT_USAGE 2

struct cli_command {
	const char *name;     /* one or two words: "run", "secret set" */
	const char *operands; /* for help: "NAME", "-- CMD [ARG...]" */
	const char *summary;  /* one line, for the list of commands */
	const char *details;  /* optional; ends --help, as written */
	const struct cli_option *options; /* optional */
	size_t min_operands, max_operands;
	/* The first operand ends the options, as "--" always does. */
	bool wraps_command;
	/* The exit status of every failure; if 0, 2 for usage and else 1. */
	int failure_status;
	/* Returns the exit status, or -1 for main() to report *e. */
	int (*run)(const struct cli_args *args, struct err *e);
	/*
	 * Instead: the helper that has this command or group, and is given the
	 * whole command line. So `airlock` need not load its libraries.
	 */
	const char *program;
};

/* A program's main(). Help shows the commands in the table's order. */
int cli_main(const struct cli_command *const *table, size_t count, int argc,
	     char **argv);

/* These take the name of one of the command's own options. */
bool cli_flag(const struct cli_args *args, const char *name);
const char *cli_value(const struct cli_args *args,
		      const char *name); /* or NULL */
struct cli_list cli_values(const struct cli_args *args, const char *name);

/*
 * Reads the words after the command's name, up to a NULL. *out borrows them,
 * and needs cli_args_fini() whatever the result. An error never quotes a value
 * or an operand: it may be a secret, typed in the wrong place.
 */
MUST_CHECK int cli_parse(const struct cli_command *command,
			 const char *const *words, struct cli_args *out,
			 struct err *e);
void cli_args_fini(struct cli_args *args);

/* Reports a wrong use of the command, and returns the status to exit with. */
int cli_misuse(const struct cli_args *args, const char *why);

void cli_help(const struct cli_command *command, struct buf *out);
/* One row of a two-column list, wrapped to the width of a terminal. */
void cli_help_row(struct buf *out, struct slice term, const char *text,
		  size_t column);

/* Writes to standard output. A buffer that overflowed is an error. */
MUST_CHECK int cli_print(const struct buf *text, struct err *e);
