/*
 * What the files that make up keeper/control.h share. control.c has the
 * connections, and the other two the requests.
 */
#pragma once

#include "keeper/control.h"
#include "wire/control.h"

#define PEER_PATIENCE_MS                                                       \
	30000 /* for a request, a binding or the guest's figures */
#define PEER_RECORD_SIZE (4 * KIB)

/* Bits, to make sets of. */
enum role {
	ROLE_NEW = 1,
	ROLE_WATCHER = 2,
	ROLE_POLICY = 4, /* waits for its turn, or its answer */
	ROLE_STATS = 8,
	ROLE_STREAM = 16,
	ROLE_LISTING = 32,
	ROLE_FREEZE = 64,
	ROLE_SAVE = 128,     /* as for a policy */
	ROLE_EARLY = 256,    /* waits for a pooled sandbox to run */
	ROLE_ANSWERED = 512, /* stays until that has been sent */
};

struct listing {
	char after[RESIDENT_SESSION_ID_MAX + 1];
	bool only_running, brief;
};

struct peer {
	TAILQ_ENTRY(peer) entry;
	struct control *control;
	struct channel *channel;
	uint64_t serial; /* rises as connections are accepted */
	enum role role;
	struct timer patience;
	bool is_lifeline;
	struct buf request; /* a policy; or a type and a body, if it is early */
	bool widens;	    /* its request is hosts, and no policy */
	struct control_save save;
	struct listing listing;
	struct job_reader reader;
};

struct control {
	struct loop *loop;
	const struct control_ops *ops;
	void *owner;
	struct jobs *jobs;
	int listener; /* -1 once closed */
	struct watch incoming;
	struct timer accept_pause;
	TAILQ_HEAD(, peer) peers;
	size_t npeers;
	uint64_t last_serial;
	struct peer *setting_policy, *saving;
	struct deferred next_policy, next_save, stop;
	bool unbound, sessions_fixed;
	struct deferred replay;
	const char *stop_cause;
	struct buf status;
};

void peer_send(struct peer *p, enum control_answer type,
	       const struct buf *body);
/* Sends the last frame, and may free p. e is NULL on success. */
void peer_finish(struct peer *p, const struct err *e);
/* NULL if none has that role. */
struct peer *peer_first(struct control *c, enum role role);

/*
 * A request's handler returns -1 to refuse it, DONE if it has been carried out,
 * LATER if the peer has a new role, or EARLY to be given the request again once
 * a pooled sandbox runs.
 */
enum {
	DONE,
	LATER,
	EARLY
};

typedef int peer_request(struct peer *p, struct frame *f, struct err *e);

/* control_life.c */
peer_request peer_set_policy, peer_watch, peer_stop, peer_get_stats,
	peer_freeze, peer_save;
void control_stop_soon(struct control *c, const char *cause);

/* control_sessions.c */
peer_request peer_reserve, peer_drop, peer_kill, peer_list, peer_attach,
	peer_pipe, peer_input, peer_input_end, peer_resize, peer_signal,
	peer_leave;
/* As far as the connection takes it, until it has drained. May free p. */
void peer_continue_listing(struct peer *p);
