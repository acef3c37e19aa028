/*
 * The keeper's end of the guest protocol. Believes nothing that the guest says:
 * a frame out of turn, for no process or beyond its credit closes the link.
 *
 * Requests may follow each other at once, without waiting for the guest:
 * link_new(), link_bind(), link_trust(), then console_start() or link_spawn().
 * None calls back before it returns.
 */
#pragma once

#include "base/err.h"
#include "base/loop.h"
#include "wire/guest.h"

struct link;

struct link_ops {
	/*
	 * The guest has gone, given up or broken the protocol; e is never NULL.
	 * Nothing follows, for any process. The owner must still free the link.
	 */
	void (*on_close)(void *owner, const struct err *e);
	/* Optional: every bundle given to link_trust() is now in place. */
	void (*on_trusted)(void *owner);
	/* Only after link_restore(): the old guest has answered. */
	void (*on_restored)(void *owner);
};

/* Takes fd, the stream to the guest. ops must outlive the link. */
MUST_CHECK struct link *link_new(struct loop *loop, int fd,
				 const struct link_ops *ops, void *owner);
/*
 * Closes the stream, on which the guest exits. Free the link's consoles and
 * processes first. Allowed in any callback; NULL is harmless.
 */
void link_free(struct link *l);

/*
 * Names the sandbox and sets what every process finds in its environment, over
 * the guest's defaults: K=V up to a NULL, where later entries win. Call once.
 */
MUST_CHECK int link_bind(struct link *l, const char *hostname, char *const *env,
			 struct err *e);

/* Has a new sandbox write some files: see LINK_FILES. After link_bind(). */
MUST_CHECK int link_files(struct link *l, char *const *files, struct err *e);

/* Installs a bundle from trust_bundle(). Repeat when the policy changes. */
void link_trust(struct link *l, struct slice bundle);

/*
 * Puts off the first bundle until a client opens it. That client waits, and
 * on_wanted is called, at most once. Answer with link_trust() or
 * link_trust_failed(). Until then, calling again changes whom it tells.
 */
void link_trust_later(struct link *l, void (*on_wanted)(void *arg), void *arg);
void link_trust_failed(struct link *l);

/* From now on, a guest that says nothing for this long closes the link. */
void link_expect_life(struct link *l, uint64_t patience_ms);

/* Asks what the sandbox uses. Asking again before the answer gets only that. */
void link_measure(struct link *l,
		  void (*on_answer)(void *arg, const struct guest_usage *u),
		  void *arg);

struct link_process;

struct link_exit {
	enum guest_end end;
	/* As a shell has it: 128+n for a signal, or 125, 126 or 127. */
	int status;
	/* Why it did not start, or empty. The guest's words: use log_say(). */
	char cause[512];
};

/* Any of these may free the process. */
struct link_process_ops {
	/* At most GUEST_WINDOW beyond what link_output_taken() was told. */
	void (*on_output)(void *owner, enum guest_stream stream,
			  struct slice data);
	/*
	 * There may be room for more: the process has read n more bytes, or for
	 * 0 the guest has caught up. Must not free the link.
	 */
	void (*on_input_taken)(void *owner, size_t n);
	/* A set of enum guest_mode. */
	void (*on_modes)(void *owner, uint8_t modes);
	/* The process has ended. What it wrote may still be on its way. */
	void (*on_exit)(void *owner, const struct link_exit *exit);
	/* After on_exit and the last output. Nothing follows. */
	void (*on_done)(void *owner);
	/* Optional. At most once, and not if it could not be forked. */
	void (*on_started)(void *owner, uint32_t pid);
	bool urgent; /* link_hold() does not apply to it */
};

/* ops must outlive the process, which the caller frees. */
MUST_CHECK int link_spawn(struct link *l, const struct guest_command *command,
			  const struct link_process_ops *ops, void *owner,
			  struct link_process **out, struct err *e);
/* Kills it if it still runs, and drops its output. NULL is harmless. */
void link_process_free(struct link_process *p);

/*
 * Standard input. data must fit the room, which is at most a chunk. While the
 * guest is behind with its reading there is none, for any process.
 */
size_t link_input_room(const struct link_process *p);
void link_input(struct link_process *p, struct slice data);
void link_input_end(struct link_process *p);

/* n more bytes of a stream are dealt with, so as many more may come. */
void link_output_taken(struct link_process *p, enum guest_stream stream,
		       size_t n);
size_t link_output_untaken(const struct link_process *p,
			   enum guest_stream stream);
/* Breaks the process's pipe, or hangs up its terminal. No more of it comes. */
void link_output_close(struct link_process *p, enum guest_stream stream);

/* While the guest is behind, a repeat of either replaces the earlier one. */
void link_resize(struct link_process *p, const struct winsize *size);
void link_signal(struct link_process *p, int signo);

/* Stops or continues every process in the sandbox. A hostile one can resist. */
void link_pause(struct link *l, bool paused);

/* Standing still, in the order that wire/guest.h gives */

/* cause is empty, or the guest's words on why it is not fit to be captured. */
typedef void link_stopped(void *arg, const char *cause);

/* link_pause(), with an answer. Not together with link_expect_life(). */
void link_pause_and_tell(struct link *l, link_stopped *on_stopped, void *arg);

/*
 * While it is held, nothing about a process is sent, and no sign of life is
 * expected. A command that is freed meanwhile never reaches the guest. Letting
 * go calls on_input_taken before it returns.
 */
void link_hold(struct link *l, bool held);

/*
 * Needs a held link, which then sends nothing at all until link_resume(). That
 * may come before the answer. Of several answers only the last is told.
 */
void link_quiesce(struct link *l, link_stopped *on_stopped, void *arg);
/* For a capture that breaks the stream. The second takes fd. */
void link_disconnect(struct link *l);
void link_reconnect(struct link *l, int fd);
/* Gives the guest fresh entropy and the time. */
void link_resume(struct link *l);
void link_thaw(struct link *l);

void link_set_clock(struct link *l);
/* The sandbox is a copy, and must take an identity of its own. */
void link_renew(struct link *l);

/* Going on in another keeper */

/* Writes the state of a quiesced link. */
void link_save(const struct link *l, struct buf *out);
uint32_t link_process_id(const struct link_process *p);

/*
 * As link_new(), for the guest that was saved with that state. The link is held
 * and quiesced. Claim the processes that are wanted, then kill the others. Even
 * after a failure fd is taken, and *out is to be freed.
 */
MUST_CHECK int link_restore(struct loop *loop, int fd, struct slice state,
			    const struct link_ops *ops, void *owner,
			    struct link **out, struct err *e);
/* NULL unless there is such a process, which has exited or not as is said. */
MUST_CHECK struct link_process *link_claim(struct link *l, uint32_t id,
					   bool exited,
					   const struct link_process_ops *ops,
					   void *owner);
void link_kill_unclaimed(struct link *l);
