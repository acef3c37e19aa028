/*
 * One request to the API, and its answer. Everything in it is distrusted. The
 * dispatcher owns it; server/route.h says which thread has it when.
 */
#pragma once

#include "http/session.h"
#include "server/principal.h"
#include "server/route.h"
#include "server/server.h"
#include "server/values.h"
#include "store/sandboxes.h"

/* The sandbox and port that a request of E2B's names outside its path. */
struct aim {
	struct slice id; /* as E2B spells it; may be empty or malformed */
	uint16_t port;
	bool by_host;		  /* Host is PORT-ID.DOMAIN */
	struct slice domain;	  /* then that, with its port */
	struct slice credentials; /* the Authorization that named it, if any */
};

struct call {
	struct server *server;
	const struct route *route;
	struct route_match match;
	char request_id[ID_SIZE];
	struct http_msg head;
	struct slice path, query; /* as sent */
	struct slice bearer; /* of Authorization or X-API-KEY; may be empty */
	struct aim aim;
	struct buf body;
	json_t *json;
	struct arena arena; /* lasts as long as the call */

	struct db *db;		    /* only during work() */
	struct principal principal; /* for ACCESS_KEY */
	struct sandbox_row *sandbox;
	struct e2b_row *e2b; /* on E2B's routes, the rest of that */
	bool uses_sandbox;   /* which is then not idle while the call lasts */
	json_t *replay;	     /* what the first request left to remember */
	void *state;	     /* the handler's, from step to step */

	/* See server/fleet/fleet.h. */
	bool relayed; /* it came from another node */
	bool placed;
	const struct node_row *elsewhere;

	/* The answer so far. A handler may add fields to its head. */
	struct http_msg reply;
	json_t *answer;
	struct slice answer_bytes; /* or these */
	const char *answer_type;
	/* kept for replays in place of the answer, if set */
	json_t *remembered;
	struct err error; /* for what a step calls: see call_failed() */

	struct share *share; /* see server/share.h */
	size_t held;

	/* The loop's, at all times. */
	char using[ID_SIZE]; /* the id of that sandbox, or "" */
	LIST_ENTRY(call) link;
};

/* The dispatcher's to call. */
void call_fini(struct call *c);

/* A path parameter, decoded. The name must be the route's. */
const char *call_parameter(struct call *c, const char *name);
/* The same, failing unless it is an id with that prefix. */
MUST_CHECK int call_id(struct call *c, const char *name, const char *prefix,
		       const char **out);
/* The first query field of that name, decoded; or NULL. */
const char *call_query(struct call *c, const char *name);
bool call_wants_events(const struct call *c);
/* The name and port that the caller knows us by. */
struct slice call_authority(const struct call *c);

/* Sets the answer, and takes the value. Returns 0. */
int call_answer(struct call *c, uint16_t status, json_t *value);
/* The same with other bytes, which must last as long as the call. */
int call_answer_bytes(struct call *c, uint16_t status, const char *type,
		      struct slice bytes);

/* Turns an answer that is a value into its text, which is far smaller. */
void call_write_out(struct call *c);

/* Each has its status, code and whether to retry, as in docs/api.md. */
enum api_error {
	API_INVALID,		  /* 400 */
	API_TOO_LARGE,		  /* 413 */
	API_MEDIA_TYPE,		  /* 415 */
	API_SHAPE,		  /* 422 */
	API_HEAD_TOO_LARGE,	  /* 431 */
	API_METHOD,		  /* 405 */
	API_TOO_SLOW,		  /* 408 */
	API_UNAUTHORIZED,	  /* 401 */
	API_FORBIDDEN,		  /* 403 */
	API_NOT_FOUND,		  /* 404 */
	API_CONFLICT,		  /* 409 */
	API_BUSY,		  /* 409, retryable */
	API_IDEMPOTENCY_CONFLICT, /* 409 */
	API_PRECONDITION,	  /* 412 */
	API_OPERATION_FAILED,	  /* 412 */
	API_RATE_LIMITED,	  /* 429 */
	API_QUOTA,		  /* 429 */
	API_INTERNAL,		  /* 500 */
	API_UPSTREAM,		  /* 502 */
	API_CAPACITY,		  /* 503 */
	API_UNAVAILABLE,	  /* 503 */
	API_NOT_READY,		  /* 503 */
	API_STREAM_UNAVAILABLE,	  /* 503 */
	API_UNSUPPORTED,	  /* 501, only on E2B's routes */
	API_NO_SPACE,		  /* 507, likewise */
};

/* Makes an error the answer, in the shape that the route's plane has. */
void call_refuse(struct call *c, enum api_error kind, const char *fmt, ...)
	PRINTF(3, 4);
/* Adds to that error's details. E2B's errors have none. */
void call_detail(struct call *c, const char *key, const char *value);
/* Logs c->error, and answers 500 without it. */
void call_break(struct call *c);

/* The same as expressions worth -1. The second names the field at fault. */
#define call_fail(c, kind, ...) (call_refuse(c, kind, __VA_ARGS__), -1)
#define call_fail_field(c, kind, field, ...)                                   \
	(call_refuse(c, kind, __VA_ARGS__), call_detail(c, "field", field), -1)
/* A step that returns -1 with no error as its answer gets this anyway. */
#define call_failed(c) (call_break(c), -1)

/*
 * The rest are for the loop. A handler that holds a call must end it with
 * call_finish() or call_abort(), unless on_gone() comes first. None of these
 * calls back before it returns.
 */
struct call_events {
	/* The caller has left, or the server is leaving. The call is over. */
	void (*on_gone)(void *owner);
	/* Optional: there is room again after call_write() returned false. */
	void (*on_drain)(void *owner);
	/* For BODY_STREAMED, and for a WebSocket once its 101 is sent. */
	void (*on_body)(void *owner, struct slice data);
	void (*on_end)(void *owner);
	/*
	 * The caller can come back and carry on, so a server that is leaving
	 * ends it at once. It waits a while for the others.
	 */
	bool resumable;
	/* It is seen through though the caller leave: no on_gone() for that. */
	bool persists;
};

/* May be repeated, to hand the call on. A streamed body starts to arrive. */
void call_hold(struct call *c, const struct call_events *events, void *owner);
/* As the stream's pause(): see HTTP_UNPAUSED_MAX. */
void call_pause(struct call *c, bool paused);

/*
 * Lets go of the call and runs further steps, as a route's are run. Either may
 * be NULL. Beware that then() does not run after a failure.
 */
void call_continue(struct call *c, int (*work)(struct call *c),
		   void (*then)(struct call *c));

/*
 * For an answer that is streamed: sends c->reply, with this status and, unless
 * it is NULL, this type. Set its length or `websocket` beforehand.
 */
void call_begin(struct call *c, uint16_t status, const char *type);
/* Always takes the bytes. False asks the handler to wait for on_drain(). */
bool call_write(struct call *c, struct slice data);

/* Ends a streamed answer, or else sends the one that was set. */
void call_finish(struct call *c);
/* Breaks off a streamed answer, so that the caller sees an error. */
void call_abort(struct call *c);
