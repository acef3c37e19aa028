/* What the files that make up keeper/link.h share. */
#pragma once

#include <signal.h>

#include "keeper/link.h"
#include "wire/channel.h"

#define SMALL_FRAME_SIZE 16

struct link {
	struct loop *loop;
	const struct link_ops *ops;
	void *owner;
	struct channel *channel; /* NULL once closed, and between two streams */
	bool congested;		 /* until the channel has drained */
	struct timer hello_deadline;
	bool greeted;
	unsigned bundles_pending;
	void (*on_trust_wanted)(void *arg); /* while the guest may ask */
	void *trust_arg;
	void (*on_usage)(void *arg, const struct guest_usage *u); /* if asked */
	void *usage_arg;
	struct timer ping;
	uint64_t patience_ms;
	unsigned silent_pings;

	bool holding;	   /* see link_hold() */
	bool quiet;	   /* from QUIESCE until RESUME */
	struct buf unsaid; /* meanwhile: each a u8 type and a str32 */
	/* Answers that are yet to come, and who wants the last of them. */
	unsigned quiets_due, pongs_due, resumes_due;
	link_stopped *on_stopped;
	void *stopped_arg;

	uint32_t last_id;
	size_t nprocesses;
	TAILQ_HEAD(link_processes, link_process) processes;
};

struct link_output {
	bool exists, closed;
	bool close_held;
	uint64_t received, taken, granted;
};

struct link_process {
	TAILQ_ENTRY(link_process) entry;
	struct link *link; /* NULL once done */
	/* NULL once its owner has freed it: we still await the guest's DONE. */
	const struct link_process_ops *ops;
	void *owner;
	uint32_t id;
	bool service, urgent;
	bool started, exited;
	uint64_t input_sent, input_taken;
	struct link_output output[STREAM_COUNT];

	/* Kept back by link_hold(). The guest knows nothing of the first. */
	struct buf command;
	bool input_end_held;
	/* These also while the link is congested. */
	bool resized;
	struct winsize size;
	uint8_t signals[NSIG]; /* in order, and each once */
	size_t nsignals;
};

/* A link that has said nothing yet. Takes fd. */
MUST_CHECK struct link *link_open(struct loop *loop, int fd,
				  const struct link_ops *ops, void *owner);
void link_send(struct link *l, enum link_frame type, struct slice body);
MUST_CHECK int link_out_of_turn(const struct frame *f, struct err *e);
/* The text is cut to fit, and ends at any NUL. */
void link_read_text(struct frame *f, char *out, size_t size);

/* The rest are link_process.c's. */

/* Takes any frame about a process; owner is the link. */
MUST_CHECK int link_on_process_frame(void *owner, struct frame *f,
				     struct err *e);
/* Sends what has been kept back, and lets writers go on. */
void link_catch_up(struct link *l);
/* With no owner and no outputs. */
MUST_CHECK struct link_process *link_process_add(struct link *l, uint32_t id);
/* NULL if there is none. */
struct link_process *link_process_find(struct link *l, uint32_t id);
/* Only frees the memory. */
void link_process_forget(struct link_process *p);
