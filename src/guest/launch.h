/*
 * Turns a command into a process that leads a session of its own. Whatever the
 * guest does to the system, other than to files, is here or in hold.h and
 * machine.h.
 */
#pragma once

#include "guest/account.h"
#include "guest/service.h"

/* Borrowed only for the call that takes it. */
struct launch {
	char *const *argv;
	char **env;
	const char *cwd; /* NULL or empty for the account's home */
	const struct account *account;
	int stdio[3];
	int terminal;	   /* to be its controlling one, or -1 */
	bool service;	   /* argv[0] names one */
	service_main *own; /* and it is this one, which keeps our ids */
};

struct launched {
	pid_t pid;  /* 0 once it has been reaped */
	int report; /* on which it says why it did not get to its program */
};

struct outcome {
	enum guest_end end;
	uint8_t value; /* the status or the signal */
	char cause[256];
};

/*
 * Gives this process descriptors for a full table; commands keep the limit.
 * Must come before any is opened, to tell whether the upper folder was handed
 * over.
 */
void launch_init(void);

/* Sets the host name, unless the runtime has kept that to itself. */
MUST_CHECK int launch_name_host(struct slice name, struct err *e);

/* Does not wait for the program to be executed: launch_finish() tells. */
MUST_CHECK int launch_start(const struct launch *l, struct launched *out,
			    struct err *e);

/* Signals the process's group. Harmless once it has been reaped. */
void launch_signal(const struct launched *child, int signo);

/* What a status from waitpid() means. Forgets the process. */
struct outcome launch_finish(struct launched *child, int status);
