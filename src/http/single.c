#include "http/single.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/buf.h"
#include "base/mem.h"
#include "http/verify.h"

/* Its members are in the order in which it comes to have them. */
struct single {
	struct loop *loop;
	struct single_request request;
	void (*on_answer)(void *owner, const struct single_answer *a);
	void *owner;	   /* NULL once it has been told */
	struct conn *conn; /* until the session takes it */
	struct http_session *session;
	struct http_stream *stream;
	struct single_answer answer;
	struct buf body;
	struct deferred reap;
};

static void add_roots(X509_STORE *store, struct slice pem)
{
	BIO *in = BIO_new_mem_buf(pem.ptr, (int)pem.len);
	X509 *root = NULL;

	while (in != NULL && (root = PEM_read_bio_X509(in, NULL, NULL, NULL))) {
		X509_STORE_add_cert(store, root);
		X509_free(root);
	}
	BIO_free(in);
	ERR_clear_error();
}

SSL_CTX *single_tls_new(struct slice roots)
{
	verify_init();

	SSL_CTX *c = SSL_CTX_new(TLS_client_method());
	REQUIRE(c != NULL && SSL_CTX_set_min_proto_version(c, TLS1_2_VERSION));
	verify_servers(c);
	add_roots(SSL_CTX_get_cert_store(c), roots);
	return c;
}

/* e is NULL if the answer is whole. */
static void report(struct single *s, const struct err *e)
{
	s->answer.error = e;
	s->answer.body = buf_slice(&s->body);
	if (s->owner != NULL)
		s->on_answer(TAKE(s->owner), &s->answer);
}

static void on_head(void *owner, struct http_msg *head)
{
	struct single *s = owner;

	if (http_is_interim(head))
		return;
	s->answer.status = head->status;
	if (!head->has_body)
		report(s, NULL);
}

static void on_body(void *owner, struct slice data)
{
	struct single *s = owner;
	struct err e;

	buf_put(&s->body, data);
	if (!s->body.bad)
		return;
	err_fill(&e, ERR_LIMIT, "its answer is over %zu bytes", s->body.cap);
	report(s, &e);
}

static void on_end(void *owner, UNUSED struct http_msg *trailers)
{
	report(owner, NULL);
}

static void on_room(UNUSED void *owner)
{
}

static void on_stream_error(void *owner, const struct err *e,
			    UNUSED enum http_fate fate)
{
	struct single *s = owner;

	s->stream = NULL;
	report(s, e);
}

static void on_session_close(void *owner)
{
	((struct single *)owner)->session = NULL;
}

static void on_connected(void *owner)
{
	static const struct http_session_events session_events = {
		.on_room = on_room,
		.on_close = on_session_close,
	};
	static const struct http_stream_events events = {
		on_head, on_body, on_end, on_room, on_stream_error};
	struct single *s = owner;

	s->session = h1_new(TAKE(s->conn), HTTP_CLIENT, &session_events, s);
	s->stream = s->session->ops->open(s->session);
	REQUIRE(s->stream != NULL);
	s->stream->events = &events;
	s->stream->owner = s;
	s->answer.sent = true;
	s->stream->ops->send_head(s->stream, s->request.head);
	s->stream->ops->send_body(s->stream, s->request.body);
	s->stream->ops->send_end(s->stream, &(struct http_msg){0});
}

static void on_handshake_error(void *owner, const struct err *e)
{
	struct err why = *e;

	why.code = ERR_FAILED;
	report(owner, &why);
}

struct single *
single_start(struct loop *loop, int fd, const struct single_request *r,
	     void (*on_answer)(void *owner, const struct single_answer *a),
	     void *owner)
{
	static const struct conn_events handshake = {
		.on_secure = on_connected,
		.on_error = on_handshake_error,
	};
	struct single *s = NEW(struct single);

	*s = (struct single){loop, *r, on_answer, owner, conn_new(loop, fd)};
	s->body = buf_new_wiped(r->answer_max);
	conn_wipe_input(s->conn);
	if (r->ssl == NULL) {
		on_connected(s);
		return s;
	}
	conn_own(s->conn, &handshake, s);
	conn_start_tls(s->conn, TAKE(s->request.ssl), S(""));
	return s;
}

/* A session still reports its close after the event in which we are freed. */
static void on_reap(struct deferred *d)
{
	struct single *s = CONTAINER_OF(d, struct single, reap);
	struct err done;

	err_fill(&done, ERR_FAILED, "the request is over");
	if (s->session != NULL)
		s->session->ops->end(s->session, &done);
	buf_fini(&s->body);
	free(s);
}

void single_free(struct single *s)
{
	if (s == NULL)
		return;
	s->owner = NULL;
	conn_abort(s->conn);
	if (s->stream != NULL)
		s->stream->ops->close(s->stream);
	loop_defer(s->loop, &s->reap, on_reap);
}
