/*
 * Starting a resident keeper, which has no command of its own and outlives its
 * caller, and talking to one. Each activity is a call, on a connection of its
 * own. Keepers are trusted; what they pass on from a guest is not.
 *
 * Making a call cannot fail and never calls back before it returns. Its owner
 * frees it, at any time, in a callback too; freeing early cancels it. Pointers
 * given to a callback die when that returns. A sandbox that is still starting
 * answers once it runs.
 *
 * What an error's code means:
 *   ERR_UNAVAILABLE  the sandbox is not running, or has ended meanwhile
 *   ERR_NOT_FOUND    no such session: never reserved, dropped or forgotten
 *   ERR_DENIED       the session is attached already
 *   ERR_LIMIT        too many commands or connections, or one too long
 *   ERR_INVALID      a bad policy or signal, a terminal without input
 *   ERR_TIMEOUT      the keeper has not answered in five minutes
 */
#pragma once

#include "base/spawn.h"
#include "sandbox/spec.h"
#include "wire/resident.h"

/* Read only during the function that takes it. */
struct resident {
	struct loop *loop;
	int home;	      /* the state folder */
	const char *id;	      /* of the sandbox's folder */
	uint32_t incarnation; /* as in its spec; only a watch reads it */
};

/* Starting, and the sandbox's life */

/* A keeper that has just been started. Both descriptors may be -1. */
struct resident_launch {
	int fd; /* its first connection */
	struct child keeper;
};

/*
 * Starts the keeper of spec->id, in a session of its own. Blocks for about a
 * millisecond, or as resident_sweep() does, and may be called from any thread.
 * Calls may be made as soon as it returns. If that incarnation of that id, or a
 * later one, has been started before, whether or not it still runs, this
 * succeeds and does nothing. Give *out to resident_watch() in either case. A
 * later incarnation goes on with the folder and audit log, and is
 * ERR_UNAVAILABLE while an earlier one runs. With no lifeline, its audit log
 * stays until folder_unpin().
 */
MUST_CHECK int resident_start(int home, const struct spec *spec,
			      struct resident_launch *out, struct err *e);

struct resident_watch;

struct resident_watch_ops {
	/* At most once. Optional. */
	void (*on_running)(void *owner, const struct resident_status *s);
	/*
	 * Once, and last: the keeper and all that it ran are gone. The state is
	 * STOPPED or FAILED, also for a sandbox that ended long ago, or never
	 * was (cause.code is then ERR_NOT_FOUND). If the keeper was killed,
	 * cause.sys is EOWNERDEAD: call resident_sweep(). So it is after a
	 * loss of power, which `rebooted` tells apart. An earlier
	 * incarnation than the one watched counts for nothing.
	 */
	void (*on_end)(void *owner, const struct resident_status *s);
	/* Optional. A pooled sandbox is prepared; or later, `frozen` has
	 * changed. */
	void (*on_change)(void *owner, const struct resident_status *s);
};

/*
 * Takes *launch, and reaps that keeper; NULL adopts one that was started
 * earlier. r->home and ops must outlive the watch.
 */
MUST_CHECK struct resident_watch *
resident_watch(const struct resident *r, struct resident_launch *launch,
	       const struct resident_watch_ops *ops, void *owner);
/* Ends the sandbox; on_end follows. Kills a keeper that lingers. Idempotent. */
void resident_stop(struct resident_watch *w);
/* Leaves the sandbox running, unless this is its lifeline. NULL is harmless. */
void resident_watch_free(struct resident_watch *w);

/*
 * Cleans up after a keeper that was killed: that of id, or for NULL any.
 * Blocks, for an id up to two seconds. Whoever calls it links with the
 * runtimes.
 */
void resident_sweep(int home, const char *id);

/* Questions with one answer */

struct resident_call;

/* NULL is harmless. */
void resident_call_free(struct resident_call *c);

/* Once, and last. e is NULL on success. */
typedef void resident_done(void *owner, const struct err *e);

/*
 * Gives a pooled sandbox the rest of its spec: see spec_encode_binding(). Done
 * once it runs, as that incarnation, which must be higher than the pooled one.
 * Its watch goes on, and says why if it then fails to start. Repeating this
 * does nothing; for another name it is ERR_DENIED. After ERR_UNAVAILABLE, and
 * once the pooled keeper has ended, resident_start() can start the same spec.
 */
MUST_CHECK struct resident_call *resident_bind(const struct resident *r,
					       const struct spec *spec,
					       resident_done *on_done,
					       void *owner);

/*
 * Adds hosts, each a str16 in the form of --allow, to whatever policy is in
 * force by then. Done as the next is.
 */
MUST_CHECK struct resident_call *resident_allow(const struct resident *r,
						struct slice hosts,
						resident_done *on_done,
						void *owner);

/* Done once no flow has the older policy. */
MUST_CHECK struct resident_call *resident_set_policy(const struct resident *r,
						     struct slice policy,
						     resident_done *on_done,
						     void *owner);

/*
 * Pauses or wakes the sandbox; done once it is so. While it is frozen, whatever
 * needs the guest waits, commands' time limits stand still, and the stats are
 * the last known. Policies and listings work as ever. Freezes and saves take
 * their turns, and each is seen through even if its call is freed.
 */
MUST_CHECK struct resident_call *resident_freeze(const struct resident *r,
						 bool frozen,
						 resident_done *on_done,
						 void *owner);

/*
 * Takes a snapshot, and fills *out, which must outlive the call. Done once the
 * snapshot is whole, which may take an hour; the sandbox stands still only for
 * the capture, and a frozen one stays frozen. After a failure it is as it was.
 * Asking again for a snapshot that is under way, or whole, takes no other.
 *
 * With then_end, streams end with ERR_UNAVAILABLE and the watch with STOPPED,
 * in a status that names the snapshot. If the keeper dies first, only
 * snapshot_stat() can tell whether that is whole.
 */
MUST_CHECK struct resident_call *
resident_save(const struct resident *r, const struct resident_save *how,
	      struct resident_saved *out, resident_done *on_done, void *owner);

/*
 * Keeps a command for the first attachment to start, for up to 15 minutes.
 * Repeating it does nothing, even after that session has been forgotten. For
 * that, ids must rise with time: one that is thousands behind counts as a
 * repeat.
 */
MUST_CHECK struct resident_call *
resident_reserve(const struct resident *r, const char *session,
		 const struct resident_command *command, resident_done *on_done,
		 void *owner);

/* Kills a session's command, ends its attachment, and forgets it. */
MUST_CHECK struct resident_call *resident_drop(const struct resident *r,
					       const char *session,
					       resident_done *on_done,
					       void *owner);

/* 1 to 64, for its group. ERR_NOT_FOUND unless the command is running. */
MUST_CHECK struct resident_call *resident_kill(const struct resident *r,
					       const char *session, int signo,
					       resident_done *on_done,
					       void *owner);

struct resident_query {
	const char *session; /* only this one; or NULL */
	const char *after;   /* or else those with a greater id; NULL for all */
	bool running;	     /* and of those, none in another phase */
	bool brief;	     /* with argv, env, user, cwd and tag empty */
};

/*
 * Reports sessions in the order of their ids, as fast as they are read. One
 * that has exited is kept for 15 minutes, among the last 128.
 */
MUST_CHECK struct resident_call *
resident_list(const struct resident *r, const struct resident_query *query,
	      void (*on_process)(void *owner, const struct resident_process *p),
	      resident_done *on_done, void *owner);

/* Fills *out, which must outlive the call. */
MUST_CHECK struct resident_call *resident_stats(const struct resident *r,
						struct resident_stats *out,
						resident_done *on_done,
						void *owner);

/* Streams */

/* In this order, but for the last two. Only on_done is required. */
struct resident_stream_ops {
	/* The keeper has accepted: any refusal comes instead of this. */
	void (*on_attached)(void *owner);
	/* On every attachment. pid is 0 if no process could be made. */
	void (*on_started)(void *owner, uint32_t pid);
	/* Output goes on with seq after + 1, which is not what was asked. */
	void (*on_resync)(void *owner, enum resident_resync why,
			  uint64_t after);
	/* STDOUT and STDERR share seq, from 1. At most GUEST_CHUNK_MAX. */
	void (*on_output)(void *owner, enum guest_stream stream, uint64_t seq,
			  struct slice data);
	/* After the last output. on_done follows, with no error. */
	void (*on_exit)(void *owner, const struct resident_exit *exit);
	resident_done *on_done;
	/* resident_write() returned false, and now all of that has gone. */
	void (*on_drain)(void *owner);
	/*
	 * Not for a pipe. The keeper has this much of the call's input, where
	 * an end counts as a byte, so it would outlive us.
	 */
	void (*on_kept)(void *owner, uint64_t total);
};

struct resident_attach {
	const char *session;
	/* Its last seq: 0 for none, UINT64_MAX if foreign, RESIDENT_FROM_NOW.
	 */
	uint64_t after;
	/*
	 * The reader cannot write. If this starts the command, its input ends
	 * after what was reserved, and one with a terminal is refused.
	 */
	bool read_only;
	/* Only look: ERR_NOT_FOUND rather than start the command. */
	bool never_start;
	/*
	 * End an earlier attachment, with ERR_DENIED, rather than be refused.
	 */
	bool displace;
};

/*
 * The first attachment starts a session's command; it runs on without one. A
 * slow reader holds up the command and loses nothing. With no reader the newest
 * 4 MiB are kept, until the sandbox has been watched for 60 seconds after the
 * exit. ops must outlive the call.
 */
MUST_CHECK struct resident_call *
resident_attach(const struct resident *r, const struct resident_attach *how,
		const struct resident_stream_ops *ops, void *owner);

/* Runs a command or a service that has no session, and dies with the call. */
MUST_CHECK struct resident_call *
resident_pipe(const struct resident *r, const struct resident_command *command,
	      const struct resident_stream_ops *ops, void *owner);

/*
 * The rest may be used as soon as the call is made, and are harmless once it is
 * done. resident_write() copies all of data, and returns false if the writer
 * should now wait for on_drain; past RESIDENT_UNSENT_MAX the call fails.
 */
#define RESIDENT_UNSENT_MAX (32 * MIB)
bool resident_write(struct resident_call *c, struct slice data);
/*
 * The end of file, after what has been written. A terminal gets its key, and
 * from on_attached onwards more may follow that.
 */
void resident_write_end(struct resident_call *c);
/* From on_attached onwards. If not, those two do nothing. */
bool resident_takes_input(const struct resident_call *c);
/* These two overtake input that is waiting. */
void resident_resize(struct resident_call *c, uint16_t cols, uint16_t rows);
void resident_signal(struct resident_call *c, int signo);
/*
 * Before freeing an attachment whose reader has chosen to go. Without this, for
 * a minute the command waits rather than lose what its reader has not had.
 */
void resident_leave(struct resident_call *c);
/* While paused, nothing is heard from the keeper: not even on_drain. */
void resident_pause(struct resident_call *c, bool paused);
