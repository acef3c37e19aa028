/*
 * A client's stream to one session, as server-sent events or a WebSocket. Its
 * backend, which the session's kind decides, is what it reaches in the sandbox.
 */
#pragma once

#include "http/websocket.h"
#include "server/data/live.h"
#include "server/data/service.h"
#include "server/sandboxes.h"

#define MESSAGE_MAX (256 * KIB)

/* In the call's arena; in c->state once it is started. */
struct attachment {
	struct call *call;
	struct session_row *row;
	bool websocket;
	bool has_cursor;
	uint64_t cursor; /* Last-Event-ID */

	/* The backend's. Both calls are freed for it. */
	const struct backend *backend;
	struct resident_call *command;
	struct service *service;
	uint64_t seq;
	bool input_ended;

	/* Input, in bytes, where an end counts as one. */
	uint64_t written, kept;
	struct buf receipts; /* answers that wait until their input is kept */

	struct live live;
	struct sandbox_waiter waiter;
	struct timer clock; /* for the token, and then for keep-alives */
	bool begun;	    /* the answer's head has been sent */
	bool attached, closed;
	bool output_full, input_full;
	size_t unread_replies; /* bytes added since the output filled */

	struct ws_reader frames;
	size_t charged;		   /* of its memory, to the tenant */
	struct slice token, early; /* the first frame's, and what followed it */
};

/* What is NULL is refused. */
struct backend {
	/*
	 * Leads to attachment_accept() or attachment_fail(), but not at once.
	 */
	void (*start)(struct attachment *a);
	/* False asks for a wait until attachment_input_drained(). */
	bool (*write)(struct attachment *a, struct slice data);
	void (*write_end)(struct attachment *a);
	void (*resize)(struct attachment *a, uint16_t cols, uint16_t rows);
	void (*signal)(struct attachment *a, int signo);
	/* Input is acknowledged only after attachment_input_kept(). */
	bool keeps_input;
};

extern const struct backend command_backend, watch_backend, port_backend;

/* In work(): an attachment for a session that the caller has a right to. */
MUST_CHECK int attachment_new(struct call *c, struct session_row *row,
			      struct attachment **out);

/*
 * The steps of the two routes. A call that has made a command may start too:
 * its answer becomes the first event.
 */
MUST_CHECK int attachment_prepare_events(struct call *c);
MUST_CHECK int attachment_prepare_websocket(struct call *c);
void attachment_start(struct call *c);

/* The rest are for backends, and for attachment_input.c. */

/* Begins the answer if need be, and says `attached`. */
void attachment_accept(struct attachment *a);
/* Takes the fields, an object. An id of 0 is none. */
void attachment_emit(struct attachment *a, const char *type, uint64_t id,
		     json_t *fields);
void attachment_emit_output(struct attachment *a, const char *type, uint64_t id,
			    uint64_t seq, struct slice data);
/* Sends the error that is the call's answer as an event, and carries on. */
void attachment_emit_error(struct attachment *a, const char *code);
/*
 * Ends with that error: as the answer, or else as an event. code may be NULL.
 */
void attachment_fail(struct attachment *a, const char *code);
void attachment_close(struct attachment *a, const char *reason);
/* For a client that has said that it goes. Any other may have been cut off. */
void attachment_leave(struct attachment *a);
void attachment_input_drained(struct attachment *a);
/* So much of it would now outlive the server. */
void attachment_input_kept(struct attachment *a, uint64_t total);
/* Pauses or resumes each side, after a change in what waits. */
void attachment_update_flow(struct attachment *a);

/* Carries out one of a client's messages. */
void attachment_obey(struct attachment *a, const struct ws_message *m);

/* The token of an `attach` message, in the call's arena; or else nothing. */
struct slice attachment_token_of(struct attachment *a,
				 const struct ws_message *m);
