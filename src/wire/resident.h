/*
 * What a resident keeper and its callers tell each other about a sandbox and
 * its commands, and how that is written in the frames of wire/control.h.
 * Whatever is marked as the guest's word may be a lie, and any bytes.
 */
#pragma once

#include "base/arena.h"
#include "base/err.h"
#include "wire/guest.h"

#define RESIDENT_SESSION_ID_MAX 64
#define RESIDENT_SNAPSHOT_ID_MAX 64
#define RESIDENT_SIGNAL_MAX 64
#define RESIDENT_COMMAND_MAX (4 * MIB) /* all of one, with its input */

/* As a reader's last seq: it wants only the output that is yet to come. */
#define RESIDENT_FROM_NOW (UINT64_MAX - 1)

enum resident_state {
	RESIDENT_STARTING,
	RESIDENT_RUNNING,
	RESIDENT_STOPPED, /* as asked, by its lifeline, or at its time limit */
	RESIDENT_FAILED,
};

struct resident_status {
	enum resident_state state;
	uint32_t version; /* the newest CONTROL_VERSION that the keeper knows */
	uint32_t incarnation;
	bool timed_out, out_of_memory;
	bool frozen;	   /* by resident_freeze() */
	bool saves_memory; /* its runtime can take a full snapshot */
	bool gives_back;   /* it must write volumes back before it ends */
	bool resumed;	   /* its processes came back from one */
	bool prepared;	   /* it runs, or is in a pool and can be bound */
	bool planned;	   /* it ended on request, or at its time limit */
	bool rebooted;	   /* if not, the host has been rebooted since */
	/* The one that it was saved to as it ended; or empty. */
	char snapshot[RESIDENT_SNAPSHOT_ID_MAX + 1];
	bool one_id;	    /* the sandbox has only one user */
	char runtime[32];   /* these three are empty until it is prepared */
	char digest[80];    /* of the template; empty for "host" */
	char caveats[1024]; /* lines, on limits that are not enforced */
	struct err cause;   /* why it has ended; may quote the guest */
};

struct resident_save {
	const char *snapshot; /* its id, which the caller chooses */
	const char *parent;   /* one that it resembles, as a hint; or NULL */
	bool with_memory;     /* if the runtime can; see saved.full */
	bool then_end;	      /* nothing runs after the capture */
};

struct resident_saved {
	bool full; /* it has memory, and not only files */
	uint64_t size_bytes;
	uint64_t stored_bytes; /* of those, what no other snapshot had */
	uint64_t pause_ms;     /* for which the sandbox stood still */
};

struct resident_command {
	char *const *argv; /* ends with NULL, as does env */
	char *const *env;  /* K=V over the sandbox's own; may be NULL */
	const char *user;  /* NULL or empty for the sandbox's */
	const char *cwd;   /* the same; else the template's, or the home */
	const char *tag;   /* only given back; may be NULL */
	uint64_t
		timeout_ms; /* from its start, then its group is killed; or 0 */
	struct slice input; /* the first of its standard input */
	bool more_input;    /* or else the end of file follows that */
	bool service;	    /* argv[0] names one: see guest/service.h */
	bool terminal;	    /* all its output is then STREAM_STDOUT */
	uint16_t cols, rows; /* 0 for 80 and 24 */
};

/* The guest's word, but for timed_out. */
struct resident_exit {
	enum guest_end end;
	int status; /* as a shell has it: 128+n for a signal; 125, 126, 127 */
	int signal; /* or 0 */
	bool timed_out;
	/* Why it did not start, or empty. Its standard error has it too. */
	char cause[512];
};

enum resident_phase {
	PROCESS_RESERVED,
	PROCESS_RUNNING,
	PROCESS_EXITED,
};

struct resident_process {
	const char *session;
	enum resident_phase phase;
	char *const *argv, *const *env;
	const char *user, *cwd, *tag; /* as given; empty if they were not */
	bool terminal, attached;
	uint32_t attachments; /* so far */
	uint32_t pid;	      /* the guest's word; 0 if it has none */
	uint64_t reserved_ms, started_ms, ended_ms; /* since the epoch, or 0 */
	struct resident_exit exit;		    /* once it has exited */
};

enum resident_resync {
	RESYNC_OUT_OF_WINDOW = 1, /* what followed the cursor is gone */
	RESYNC_UNKNOWN_CURSOR,	  /* there has been no such output */
};

/* Only numbers. A limit of 0 is none. */
struct resident_stats {
	uint64_t millicpus_max, memory_max, pids_max;
	/* The guest's word, but for what a cgroup counts. */
	uint64_t memory_current, pids_current, cpu_usage_usec;
	uint64_t tcp_active;
	/*
	 * From the audit records, so of what has ended; an HTTP request counts
	 * as a connection. No UDP leaves a sandbox.
	 */
	uint64_t network_tx_bytes, network_rx_bytes;
	uint64_t tcp_total, tcp_denied, bytes_forwarded;
};

/* Readers mark r bad on failure, and allocate in the arena or borrow from r. */
void resident_put_status(struct buf *out, const struct resident_status *s);
void resident_get_status(struct reader *r, struct resident_status *out);
void resident_put_command(struct buf *out, const struct resident_command *c);
void resident_get_command(struct reader *r, struct arena *a,
			  struct resident_command *out);
void resident_put_exit(struct buf *out, const struct resident_exit *x);
void resident_get_exit(struct reader *r, struct resident_exit *out);
void resident_put_process(struct buf *out, const struct resident_process *p);
void resident_get_process(struct reader *r, struct arena *a,
			  struct resident_process *out);
void resident_put_stats(struct buf *out, const struct resident_stats *s);
void resident_get_stats(struct reader *r, struct resident_stats *out);
void resident_put_saved(struct buf *out, const struct resident_saved *s);
void resident_get_saved(struct reader *r, struct resident_saved *out);
void resident_put_error(struct buf *out, const struct err *e);
void resident_get_error(struct reader *r, struct err *out);
