#include "http/conn.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "base/buf.h"
#include "base/fd.h"
#include "base/mem.h"

#define RECORD_LEN ((size_t)SSL3_RT_MAX_PLAIN_LENGTH)
#define SEND_AT (128 * KIB) /* no use in gathering more */
#define FULL_AT (64 * KIB)  /* once the socket has refused some */
#define KEPT_MAX (16 * KIB) /* of an empty buffer's memory */
#define UNSENT_MAX (8 * MIB)

/*
 * Closing a socket with unread input resets it, and the peer may then lose our
 * last words. So we wait a while for it to close first (RFC 9112, 9.6).
 */
#define LINGER_MS 30000
#define CLOSING_MAX 1024

struct conn {
	const struct conn_events *events; /* NULL once given up */
	void *owner;
	struct loop *loop;
	int fd;
	struct watch io;
	struct timer idle;
	uint64_t idle_ms, active_ms;
	struct deferred settle, reap;

	SSL *ssl;
	struct buf early;    /* of the handshake, not yet given to ssl */
	struct slice cipher; /* what ssl has still to read of this input */
	struct buf plain;    /* written, and less than a record */
	struct buf unsent;
	size_t last_sent; /* how much to expect next time */

	bool secure, paused, eof;
	bool wipes_input;
	bool joins_records;
	bool blocked, owes_drain;
	bool shutting, shut;
	bool write_failed; /* the peer's last words may still be readable */
	bool closing, dead;
	LIST_ENTRY(conn) link; /* while closing */
};

static LIST_HEAD(, conn) closing;
static size_t nclosing;

static void on_settle(struct deferred *d);

static void settle_later(struct conn *c)
{
	if (!c->dead)
		loop_defer(c->loop, &c->settle, on_settle);
}

static void update_watch(struct conn *c)
{
	int read = c->paused || c->eof ? 0 : WATCH_READ;
	int write = c->blocked ? WATCH_WRITE : 0;

	watch_set(&c->io, c->dead ? 0 : read | write);
}

static void silence(struct conn *c)
{
	c->dead = true;
	watch_stop(&c->io);
	timer_stop(&c->idle);
	deferred_cancel(&c->settle);
}

static void on_reap(struct deferred *d)
{
	struct conn *c = CONTAINER_OF(d, struct conn, reap);

	/* Otherwise OpenSSL would no longer resume the session. */
	if (c->secure)
		SSL_set_shutdown(c->ssl, SSL_SENT_SHUTDOWN);
	SSL_free(c->ssl);
	buf_fini(&c->early);
	buf_fini(&c->plain);
	buf_fini(&c->unsent);
	free(c);
}

static void destroy(struct conn *c)
{
	silence(c);
	if (c->closing)
		LIST_REMOVE(c, link);
	nclosing -= c->closing;
	c->closing = false;
	c->events = NULL;
	closep(&c->fd);
	loop_defer(c->loop, &c->reap, on_reap);
}

static void fail(struct conn *c, const struct err *e)
{
	if (c->events == NULL) {
		destroy(c);
	} else if (!c->dead) {
		silence(c);
		c->events->on_error(c->owner, e);
	}
}

static void transmit(struct conn *c)
{
	struct slice s = buf_slice(&c->unsent);
	ssize_t n = 0;

	if (s.len > 0 && !c->write_failed)
		n = send(c->fd, s.ptr, s.len, MSG_NOSIGNAL);
	if (c->unsent.bad || (n < 0 && errno != EAGAIN && errno != EINTR))
		c->write_failed = true;
	if (n > 0) {
		buf_consume(&c->unsent, (size_t)n);
		c->active_ms = loop_now_ms(c->loop);
		c->last_sent = MAX(c->last_sent, MIN(s.len, 2 * SEND_AT));
	}
	if (c->write_failed)
		buf_fini(&c->unsent);
	c->blocked = buf_len(&c->unsent) > 0;
}

static void enqueue(struct conn *c, struct slice s)
{
	/* One allocation of the likely size, rather than growing by steps. */
	if (c->unsent.mem == NULL && buf_reserve(&c->unsent, c->last_sent))
		c->last_sent = 0;
	buf_put(&c->unsent, s);
	if (buf_len(&c->unsent) >= SEND_AT && !c->blocked)
		transmit(c);
	settle_later(c);
}

static void encrypt(struct conn *c, struct slice s)
{
	size_t done = 0;

	if (s.len > 0 && !SSL_write_ex(c->ssl, s.ptr, s.len, &done)) {
		ERR_clear_error();
		c->write_failed = true;
	}
}

static void encrypt_gathered(struct conn *c)
{
	encrypt(c, buf_slice(&c->plain));
	buf_clear(&c->plain);
}

static void write_tls(struct conn *c, struct slice s)
{
	REQUIRE(c->secure);
	while (s.len > 0) {
		size_t gathered = buf_len(&c->plain);
		struct slice part = slice_head(s, RECORD_LEN - gathered);

		if (gathered == 0 && part.len >= RECORD_LEN / 2)
			encrypt(c, part);
		else
			buf_put(&c->plain, part);
		if (buf_len(&c->plain) == RECORD_LEN)
			encrypt_gathered(c);
		s = slice_skip(s, part.len);
	}
	settle_later(c);
}

bool conn_has_room(struct conn *c)
{
	bool room = !c->write_failed &&
		    (!c->blocked || buf_len(&c->unsent) < FULL_AT);

	c->owes_drain |= !room;
	return room;
}

bool conn_write(struct conn *c, struct slice data)
{
	if (c->dead || c->shutting || c->write_failed)
		return false;
	if (c->ssl != NULL)
		write_tls(c, data);
	else
		enqueue(c, data);
	return conn_has_room(c);
}

bool conn_flushed(const struct conn *c)
{
	return buf_len(&c->plain) == 0 && buf_len(&c->unsent) == 0;
}

static void end_input(struct conn *c)
{
	c->eof = true;
	settle_later(c);
	if (c->events != NULL)
		c->events->on_eof(c->owner);
}

static void tls_stopped(struct conn *c, int why)
{
	long verified = SSL_get_verify_result(c->ssl);
	const char *reason = ERR_reason_error_string(ERR_peek_error());
	struct err e;

	if (why == SSL_ERROR_WANT_READ)
		return;
	ERR_clear_error();
	if (why == SSL_ERROR_ZERO_RETURN && c->secure) {
		end_input(c);
		return;
	}
	if (verified != X509_V_OK)
		err_fill(&e, ERR_DENIED, "its certificate does not verify: %s",
			 X509_verify_cert_error_string(verified));
	else
		err_fill(&e, ERR_INVALID, "TLS failed: %s",
			 reason != NULL ? reason : "the peer broke off");
	transmit(c); /* the alert */
	fail(c, &e);
}

static bool delivering(const struct conn *c)
{
	return c->events != NULL && !c->dead && !c->eof;
}

static void deliver(struct conn *c, uint8_t *data, size_t len)
{
	c->events->on_data(c->owner, slice_of(data, len));
	if (c->wipes_input)
		explicit_bzero(data, len);
}

/* Leaves nothing behind but the start of a record, which OpenSSL keeps. */
static void decrypt(struct conn *c, struct slice in)
{
	static uint8_t plain[CONN_READ_MAX];
	size_t len = 0;
	int n = 1;

	c->cipher = in;
	if (!c->secure && (n = SSL_do_handshake(c->ssl)) > 0) {
		c->secure = true;
		c->events->on_secure(c->owner);
	}
	while (n > 0 && c->cipher.len > 0 && delivering(c)) {
		n = SSL_read(c->ssl, plain + len, RECORD_LEN);
		len += (size_t)MAX(n, 0);
		if (n > 0 &&
		    (!c->joins_records || len > sizeof(plain) - RECORD_LEN))
			deliver(c, plain, TAKE_LEAVING(len, 0));
	}
	c->cipher = S("");

	/* First, as the owner may write, and OpenSSL tells only of its last
	 * call. */
	int why = n > 0 ? SSL_ERROR_NONE : SSL_get_error(c->ssl, n);
	if (len > 0)
		deliver(c, plain, len);
	if (n <= 0 && !c->dead)
		tls_stopped(c, why);
}

static bool handshake_is_due(const struct conn *c)
{
	return c->ssl != NULL && SSL_in_before(c->ssl) && delivering(c);
}

static void begin_handshake(struct conn *c)
{
	AUTO(buf_fini) struct buf early = c->early;

	c->early = buf_new(0);
	decrypt(c, buf_slice(&early));
}

/*
 * Too many servers omit TLS's closing alert for its absence to be an error;
 * HTTP's own framing tells whether a message was whole.
 */
static bool ends_abruptly(const struct conn *c)
{
	return c->write_failed ||
	       (c->ssl != NULL &&
		(!c->secure || strcmp(SSL_rstate_string(c->ssl), "RB") == 0));
}

static void receive(struct conn *c)
{
	static uint8_t input[CONN_READ_MAX];
	ssize_t n = recv(c->fd, input, sizeof(input), 0);
	struct err e;

	if (n < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (n < 0 || (n == 0 && ends_abruptly(c))) {
		err_fill(&e, ERR_UNAVAILABLE, "%s",
			 strerror(n < 0 ? errno : ECONNRESET));
		fail(c, &e);
	} else if (n == 0) {
		end_input(c);
	} else if (c->events != NULL) {
		c->active_ms = loop_now_ms(c->loop);
		if (c->ssl != NULL)
			decrypt(c, slice_of(input, (size_t)n));
		else
			deliver(c, input, (size_t)n);
	}
}

static void flush(struct conn *c)
{
	if (buf_len(&c->plain) > 0)
		encrypt_gathered(c);
	if (!c->blocked)
		transmit(c);
	deferred_cancel(&c->settle);
	if (c->blocked)
		return;
	if (c->plain.size > KEPT_MAX)
		buf_fini(&c->plain);
	if (c->unsent.size > KEPT_MAX)
		buf_fini(&c->unsent);
	if (c->shutting && !c->shut) {
		c->shut = true;
		shutdown(c->fd, SHUT_WR);
	}
}

/* Acts on whatever has changed during this turn. */
static void settle(struct conn *c)
{
	struct err e;

	if (handshake_is_due(c))
		begin_handshake(c);
	if (c->dead)
		return;
	flush(c);
	update_watch(c);
	if (c->write_failed && (c->paused || c->eof || c->closing)) {
		err_fill(&e, ERR_UNAVAILABLE, "%s", strerror(EPIPE));
		fail(c, &e);
	} else if (c->closing && c->shut) {
		if (c->eof)
			destroy(c);
		else
			conn_set_idle(c, LINGER_MS);
	} else if (c->events != NULL && c->owes_drain && conn_has_room(c)) {
		c->owes_drain = false;
		if (c->events->on_drain != NULL)
			c->events->on_drain(c->owner);
	}
}

static void on_settle(struct deferred *d)
{
	settle(CONTAINER_OF(d, struct conn, settle));
}

static void on_ready(struct watch *w, int events)
{
	struct conn *c = CONTAINER_OF(w, struct conn, io);

	if (events & WATCH_WRITE) {
		c->blocked = false;
		settle_later(c);
	}
	if (handshake_is_due(c))
		begin_handshake(c);
	if ((events & WATCH_READ) && !c->dead && !c->paused && !c->eof)
		receive(c);
}

static void on_idle(struct timer *t)
{
	struct conn *c = CONTAINER_OF(t, struct conn, idle);
	uint64_t now = loop_now_ms(c->loop);
	uint64_t silent = now - MIN(c->active_ms, now);
	struct err e;

	if (silent < c->idle_ms) {
		timer_start(t, c->idle_ms - silent);
		return;
	}
	err_fill(&e, ERR_TIMEOUT, "nothing was sent for %u seconds",
		 (unsigned)(c->idle_ms / 1000));
	fail(c, &e);
}

void conn_wipe_input(struct conn *c)
{
	c->wipes_input = true;
}

void conn_join_records(struct conn *c)
{
	c->joins_records = true;
}

void conn_set_idle(struct conn *c, uint64_t idle_ms)
{
	c->idle_ms = idle_ms;
	c->active_ms = loop_now_ms(c->loop);
	if (!c->dead)
		timer_start(&c->idle, idle_ms);
}

struct conn *conn_new(struct loop *loop, int fd)
{
	struct conn *c = NEW(struct conn);

	c->loop = loop;
	c->fd = fd;
	c->plain = buf_new_wiped(RECORD_LEN);
	c->unsent = buf_new(UNSENT_MAX);
	watch_init(&c->io, loop, fd, on_ready);
	timer_init(&c->idle, loop, on_idle);
	conn_set_idle(c, CONN_IDLE_MS);
	update_watch(c);
	return c;
}

void conn_own(struct conn *c, const struct conn_events *events, void *owner)
{
	c->events = events;
	c->owner = owner;
}

static int bio_read(BIO *bio, char *out, size_t size, size_t *done)
{
	struct conn *c = BIO_get_data(bio);
	struct slice s = slice_head(c->cipher, size);

	BIO_clear_retry_flags(bio);
	*done = s.len;
	if (s.len == 0) {
		BIO_set_retry_read(bio);
		return 0;
	}
	memcpy(out, s.ptr, s.len);
	c->cipher = slice_skip(c->cipher, s.len);
	return 1;
}

static int bio_write(BIO *bio, const char *data, size_t len, size_t *done)
{
	enqueue(BIO_get_data(bio), slice_of(data, len));
	*done = len;
	return 1;
}

static long bio_control(UNUSED BIO *bio, int command, UNUSED long number,
			UNUSED void *pointer)
{
	return command == BIO_CTRL_FLUSH;
}

/* OpenSSL never touches the socket, so one system call serves many records. */
static BIO *bio_new(struct conn *c)
{
	static BIO_METHOD *method;

	if (method == NULL) {
		method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "conn");
		REQUIRE(method != NULL);
		BIO_meth_set_read_ex(method, bio_read);
		BIO_meth_set_write_ex(method, bio_write);
		BIO_meth_set_ctrl(method, bio_control);
	}
	BIO *bio = BIO_new(method);

	REQUIRE(bio != NULL);
	BIO_set_data(bio, c);
	BIO_set_init(bio, 1);
	return bio;
}

void conn_start_tls(struct conn *c, SSL *ssl, struct slice early)
{
	BIO *bio = bio_new(c);

	REQUIRE(c->ssl == NULL);
	c->ssl = ssl;
	SSL_set_bio(ssl, bio, bio);
	c->early = buf_new(early.len);
	buf_put(&c->early, early);
	settle_later(c);
}

SSL *conn_ssl(const struct conn *c)
{
	return c->ssl;
}

struct loop *conn_loop(const struct conn *c)
{
	return c->loop;
}

void conn_pause(struct conn *c, bool paused)
{
	if (c->paused == paused)
		return;
	c->paused = paused;
	update_watch(c);
	if (c->write_failed)
		settle_later(c);
}

void conn_shutdown(struct conn *c)
{
	if (c->dead || c->shutting)
		return;
	c->shutting = true;
	if (c->secure) {
		encrypt_gathered(c);
		SSL_shutdown(c->ssl);
		ERR_clear_error();
	}
	settle_later(c);
}

void conn_close(struct conn *c)
{
	if (c == NULL)
		return;
	conn_shutdown(c);
	if (!c->dead)
		flush(c);
	if (c->dead || nclosing == CLOSING_MAX) {
		destroy(c);
		return;
	}
	LIST_INSERT_HEAD(&closing, c, link);
	nclosing++;
	c->closing = true;
	c->events = NULL;
	c->paused = false;
	settle_later(c);
}

void conn_abort(struct conn *c)
{
	static const struct linger reset = {.l_onoff = 1};

	if (c == NULL)
		return;
	c->shutting = false;
	if (!c->dead)
		flush(c);
	setsockopt(c->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	destroy(c);
}

bool conn_end_closing(bool even_unsent)
{
	for (struct conn *c = LIST_FIRST(&closing), *next; c != NULL;
	     c = next) {
		next = LIST_NEXT(c, link);
		if (even_unsent || conn_flushed(c))
			destroy(c);
	}
	return LIST_EMPTY(&closing);
}
