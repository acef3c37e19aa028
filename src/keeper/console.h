/*
 * Attaches one guest process to the keeper's standard streams, terminal and
 * signals. The guest gets bytes, never one of our descriptors.
 *
 * The keeper must ignore SIGPIPE, and have descriptors 0 to 2 open from its
 * start (/dev/null for any that were closed). While a console exists it alone
 * watches SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP,
 * SIGCONT and SIGWINCH. The keeper's children must not be in the terminal's
 * foreground process group.
 */
#pragma once

#include "keeper/link.h"

struct console;

struct console_command {
	char *const *argv; /* ends with NULL */
	const char *user;  /* name or uid; NULL for "user" */
	const char *cwd;   /* NULL for the user's home */
};

/*
 * Starts the command, with the caller's TERM if it gets a terminal. on_exit
 * runs once, from the loop, when the command has ended, its output is written
 * and the terminal is as it was; it may free the console. It gets the status to
 * exit with, and if cause is not NULL, something to log_say(). It may never run
 * if the link closes first.
 */
MUST_CHECK int console_start(struct loop *loop, struct link *link,
			     const struct console_command *command,
			     void (*on_exit)(void *owner, int status,
					     const char *cause),
			     void *owner, struct console **out, struct err *e);

/* Signals the command's process group, as at a time limit. */
void console_signal(struct console *c, int signo);

/*
 * Restores the terminal and kills the command if it still runs. Call it on
 * every way out, before printing and before link_free(). NULL is harmless.
 */
void console_free(struct console *c);
