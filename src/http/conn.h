/*
 * A stream socket, with or without TLS. Distrusts the peer. Writes are gathered
 * and leave when the loop's turn ends, so a head and its body share a record
 * and a system call. No function here calls back before it returns.
 */
#pragma once

#include <openssl/types.h>

#include "base/err.h"
#include "base/loop.h"
#include "base/slice.h"

/* The most that on_data() still delivers after conn_pause(). */
#define CONN_READ_MAX (128 * KIB)
/*
 * The silence, both ways, that ends a connection unless its owner sets another.
 */
#define CONN_IDLE_MS 3600000

struct conn;

struct conn_events {
	/* The TLS handshake is over. */
	void (*on_secure)(void *owner);
	void (*on_data)(void *owner, struct slice data);
	/* The peer will send no more, but may still be reading. */
	void (*on_eof)(void *owner);
	/* Optional: there is room again after conn_write() returned false. */
	void (*on_drain)(void *owner);
	/* Nothing follows. The owner must still close or abort. */
	void (*on_error)(void *owner, const struct err *e);
};

/* Takes fd, which must be non-blocking. conn_own() must follow in this turn. */
MUST_CHECK struct conn *conn_new(struct loop *loop, int fd);
/* Sends events to a new owner, even those of a read that is under way. */
void conn_own(struct conn *c, const struct conn_events *events, void *owner);

/*
 * Takes ssl, and shakes hands. `early` is what on_data() has already delivered
 * of the handshake. Nothing may be written before on_secure().
 */
void conn_start_tls(struct conn *c, SSL *ssl, struct slice early);
/* NULL without TLS. */
SSL *conn_ssl(const struct conn *c);
struct loop *conn_loop(const struct conn *c);

/* Always takes the bytes. False asks the writer to wait for on_drain(). */
bool conn_write(struct conn *c, struct slice data);
/* The same answer, and the same promise, without a write. */
bool conn_has_room(struct conn *c);
/* Whether the kernel has everything that was written. */
bool conn_flushed(const struct conn *c);
/* Ends our direction once everything is sent. */
void conn_shutdown(struct conn *c);

void conn_pause(struct conn *c, bool paused);
void conn_set_idle(struct conn *c, uint64_t idle_ms);
/* For bulk: on_data() gets the TLS records of one read together. */
void conn_join_records(struct conn *c);
/* For a peer that sends secrets: no copy outlasts on_data(). */
void conn_wipe_input(struct conn *c);

/*
 * Both give up c, and NULL is harmless. Closing delivers what was written, in
 * the background. Aborting resets the connection, so the peer sees an error.
 */
void conn_close(struct conn *c);
void conn_abort(struct conn *c);

/*
 * Before an exit: ends what is closing in the background. True if none is left.
 */
bool conn_end_closing(bool even_unsent);
