/*
 * One command in a resident keeper, from its reservation to its exit record: it
 * joins a guest process to whoever reads it, which may be nobody. The reader
 * gets the stream's frames of wire/control.h.
 */
#pragma once

#include "keeper/countdown.h"
#include "keeper/link.h"
#include "keeper/retained.h"
#include "wire/channel.h"
#include "wire/resident.h"

#define JOB_OUTPUT_MAX (4 * MIB)

struct job;

/* Embedded in a connection. */
struct job_reader {
	struct channel *channel;
	struct job *job; /* while it is attached */
	bool leaving;	 /* by choice; any other is awaited for a while */
	uint64_t kept, kept_told; /* see CONTROL_KEPT */
	/* The job has let go: after its exit, or else for the reason in e. */
	void (*on_end)(struct job_reader *r, const struct err *e);
};

struct job_ops {
	/* Its retained output has grown or shrunk by so many bytes. */
	void (*on_resized)(void *owner, ssize_t change);
	/* It has exited, and all its output has come. Must not free it. */
	void (*on_done)(void *owner, struct job *j);
	/* Nobody can want it any more. Must free it. */
	void (*on_expired)(void *owner, struct job *j);
};

/* Its owner may read it, and link it into a list. */
struct job {
	TAILQ_ENTRY(job) entry;
	struct resident_process record; /* a pipe's session is empty */
	size_t size;			/* of its command */
	bool done;
	struct retained output;

	struct loop *loop;
	const struct job_ops *ops;
	void *owner;
	struct arena arena;
	struct resident_command command;
	struct link_process *process; /* from its start until it is done */
	struct countdown due;	      /* for whatever ends its phase */
	struct countdown kill_grace;
	bool started, timed_out, stale, unwatched;

	struct job_reader *reader;
	bool reader_knows_start;
	size_t unacknowledged[STREAM_COUNT];
	struct countdown awaiting; /* a reader that was cut off */

	struct buf input;
	size_t input_credit; /* that the reader has */
	bool input_ends, input_closed;
};

/* command is as resident_put_command() wrote it. ops must outlive the job. */
MUST_CHECK int job_new(struct loop *loop, struct slice session,
		       struct slice command, const struct job_ops *ops,
		       void *owner, struct job **out, struct err *e);
/* Kills it. A reader is told why, which must then be given. */
void job_free(struct job *j, const struct err *why);

/* user and cwd are for a command that names none, and may be NULL. */
MUST_CHECK int job_start(struct job *j, struct link *link, const char *user,
			 const char *cwd, bool read_only, struct err *e);

/* Needs a started job with no reader. May let go again before it returns. */
void job_attach(struct job *j, struct job_reader *r, uint64_t after);
/* A pipe expires at once. Harmless if r is not attached. */
void job_detach(struct job_reader *r);
/* The reader's channel has room again. */
void job_resume(struct job *j);

/* Fails if the reader has passed its credit. */
MUST_CHECK int job_input(struct job *j, struct slice data, struct err *e);
void job_input_end(struct job *j);
void job_resize(struct job *j, uint16_t cols, uint16_t rows);
/* Fails unless the signal exists and the job is running. */
MUST_CHECK int job_signal(struct job *j, unsigned signo, struct err *e);

/* While nobody watches the sandbox, nobody can read: its output then stays. */
void job_set_watched(struct job *j, bool watched);

/* Lets go of old output, as retained_trim() does. */
void job_trim(struct job *j, size_t keep);

/* While the sandbox stands still, so does a job's time. */
void job_hold(struct job *j, bool held);

/*
 * For a job that was saved before it was done. The first gives it its process
 * in a restored link, or returns false; the second ends it for want of one.
 */
MUST_CHECK bool job_rejoin(struct job *j, struct link *link, uint32_t id,
			   bool awaited);
void job_lose(struct job *j);
