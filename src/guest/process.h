/* A command that the keeper asked for, from SPAWN to DONE. */
#pragma once

#include "guest/environment.h"
#include "guest/input.h"
#include "guest/launch.h"
#include "guest/output.h"

struct process {
	LIST_ENTRY(process) entry;
	struct uplink uplink;
	struct launched child;
	struct input input;
	struct output output[STREAM_COUNT];
	int terminal; /* its side of the pty, held so that ours stays open */
	bool holding; /* the others are stopped until it ends */
	bool restores_root; /* it is GUEST_SERVICE_RESTORE, of all the files */
};

LIST_HEAD(process_list, process);

/*
 * Adds a process to the list, or tells the keeper why not. Once it has ended
 * and its output has gone, it leaves the list and is freed: any of the calls
 * below may do that, but for process_resize().
 */
void process_spawn(struct process_list *list, struct uplink uplink,
		   const struct guest_command *command,
		   const struct environment *environment);

MUST_CHECK int process_credit(struct process *p, enum guest_stream stream,
			      uint64_t limit, struct err *e);
/* Breaks the pipe, or hangs up the terminal. */
void process_close(struct process *p, enum guest_stream stream);
void process_resize(struct process *p, const struct winsize *size);
/* It has been reaped, with this status. */
void process_exited(struct process *p, int status);

/* Leaves the list at once, and leaves the child to the end of the sandbox. */
void process_free(struct process *p);
