#include "gateway/postgres/session.h"

#include <openssl/crypto.h>

#include "base/mem.h"
#include "crypto/crypto.h"
#include "gateway/login.h"
#include "gateway/postgres/auth.h"
#include "gateway/postgres/replies.h"
#include "gateway/postgres/startup.h"
#include "policy/kind_postgres.h"

#define LOGIN_MESSAGE_MAX (16 * KIB)
#define REPORT_MAX (4 * KIB)
#define PID_LEN 4
/* A pool's spare connections, and those that LISTEN, are silent for long. */
#define SESSION_IDLE_MS ((uint64_t)24 * 3600 * 1000)
#define CANCEL_IDLE_MS 10000

enum phase {
	PHASE_OPENING,	      /* the guest has yet to say what it wants */
	PHASE_CONNECTING,     /* as far as the server's TLS */
	PHASE_AUTHENTICATING, /* until AuthenticationOk */
	PHASE_GREETING,	      /* until the first ReadyForQuery */
	PHASE_RELAYING,
	PHASE_CANCELLING, /* the request is out, and the server will hang up */
};

struct session {
	struct login login;
	enum phase phase;
	struct postgres_terms terms; /* a copy, once the guest has asked */
	struct buf from_guest, from_server; /* not yet acted on */
	struct buf opening;		    /* our first packet to the server */
	struct pg_auth auth;
	struct pg_replies replies;
	char path[1 + POSTGRES_NAME_SIZE]; /* for the audit log */
	bool asked_tls, asked_gss, cancels, is_redirected, told_why;

	/* The guest's key is ours, so it is of no use outside this sandbox. */
	uint8_t guest_key[PG_KEY_LEN], server_key[PG_KEY_LEN];
	bool has_keys;
	LIST_ENTRY(session) link; /* if it has */
};

static LIST_HEAD(, session) cancellable;

static struct session *session_of(struct login *l)
{
	return CONTAINER_OF(l, struct session, login);
}

static void tell(struct session *s, enum pg_type type, struct slice body)
{
	uint8_t room[1 + PG_LENGTH_LEN];
	struct buf head = buf_over(room, sizeof(room));

	pg_put_head(&head, (uint8_t)type, body.len);
	login_to_guest(&s->login, buf_slice(&head));
	login_to_guest(&s->login, body);
}

static void pass_on(struct session *s, const struct pg_message *m)
{
	uint8_t room[1 + PG_LENGTH_LEN];
	struct buf head = buf_over(room, sizeof(room));

	pg_put_head(&head, m->type, m->body.len);
	login_to_guest(&s->login, buf_slice(&head));
	login_scrub_to_guest(&s->login, m->body, true);
}

static void report(struct session *s, enum pg_type type, const char *sqlstate,
		   const char *text, const char *hint)
{
	AUTO(buf_fini) struct buf message = buf_new(REPORT_MAX);

	pg_put_report(&message, type, sqlstate, text, hint);
	REQUIRE(!message.bad);
	login_to_guest(&s->login, buf_slice(&message));
}

static void explain(struct login *l, const struct refusal *why)
{
	struct session *s = session_of(l);
	const char *sqlstate = "08006"; /* connection_failure */

	if (why->status == 400)
		sqlstate = "08P01"; /* protocol_violation */
	else if (why->status == 403)
		sqlstate = "28000"; /* invalid_authorization_specification */
	if (!s->cancels && !s->told_why && pg_replies_between(&s->replies))
		report(s, PG_ERROR, sqlstate, why->reason, why->remedy);
}

static void dial(struct session *s, const struct postgres_terms *terms)
{
	REQUIRE(!s->opening.bad);
	s->terms = *terms;
	s->phase = PHASE_CONNECTING;
	login_dial(&s->login, terms->tls == POSTGRES_TLS_VERIFY);
}

/* A client that asks for more than version 3.0 is told to do without. */
static void negotiate(struct session *s, uint32_t version,
		      const struct pg_startup *startup)
{
	AUTO(buf_fini) struct buf body = buf_new(2 * (size_t)PG_OPENING_MAX);

	if (version == PG_VERSION && startup->nextensions == 0)
		return;
	buf_be32(&body, PG_VERSION);
	buf_be32(&body, startup->nextensions);
	buf_put(&body, buf_slice(&startup->extensions));
	tell(s, PG_NEGOTIATE, buf_slice(&body));
}

static bool differs(struct slice asked, const char *given)
{
	return asked.len > 0 && !slice_eq(asked, slice_str(given));
}

static void open_session(struct session *s, const struct pg_opening *o)
{
	const struct postgres_terms *terms = s->login.binding->terms;
	AUTO(pg_startup_fini) struct pg_startup startup = {0};
	struct refusal why;

	if (pg_startup_parse(o->body, &startup, &why) < 0) {
		login_end(&s->login, &why);
		return;
	}
	s->is_redirected = differs(startup.user, terms->user) ||
			   differs(startup.database, terms->database);
	negotiate(s, o->version, &startup);
	pg_put_startup(&s->opening, terms->user, terms->database,
		       buf_slice(&startup.settings));
	dial(s, terms);
}

static void open_cancel(struct session *s, struct slice key)
{
	const struct session *target;

	LIST_FOREACH(target, &cancellable, link)
		if (key.len == PG_KEY_LEN && !target->login.ended &&
		    endpoint_eq(&target->login.to, &s->login.to) &&
		    CRYPTO_memcmp(key.ptr, target->guest_key, key.len) == 0)
			break;
	if (target == NULL) {
		login_refuse(&s->login, 403,
			     "the request to cancel is for no open session of "
			     "this sandbox");
		return;
	}
	buf_be32(&s->opening, 2 * PG_LENGTH_LEN + PG_KEY_LEN);
	buf_be32(&s->opening, PG_CANCEL_CODE);
	buf_put(&s->opening, slice_of(target->server_key, PG_KEY_LEN));
	dial(s, &target->terms);
}

/* Bytes sent ahead of the answer would pass for encrypted ones. */
static void answer_encryption(struct session *s, const struct pg_opening *o,
			      struct slice *rest)
{
	bool is_gss = o->kind == PG_ASKS_GSS;

	if (s->asked_tls || (is_gss && s->asked_gss) ||
	    (o->kind != PG_OPENS_TLS && rest->len > 0)) {
		login_refuse(&s->login, 400,
			     "a request for encryption came out of turn");
	} else if (is_gss) {
		s->asked_gss = true;
		login_to_guest(&s->login, S("N"));
	} else {
		s->asked_tls = true;
		if (o->kind == PG_ASKS_TLS)
			login_to_guest(&s->login, S("S"));
		login_secure_guest(&s->login, TAKE_LEAVING(*rest, S("")));
	}
}

static void read_opening(struct session *s)
{
	struct slice rest = buf_slice(&s->from_guest);
	struct pg_opening o;
	struct refusal why;
	int result = pg_take_opening(&rest, &o, &why);

	if (result < 0)
		login_end(&s->login, &why);
	if (result <= 0)
		return;
	s->cancels = o.kind == PG_ASKS_CANCEL;
	if (!s->cancels && o.kind != PG_ASKS_SESSION)
		answer_encryption(s, &o, &rest);
	else if (!login_check(&s->login))
		return;
	else if (s->cancels)
		open_cancel(s, o.body);
	else
		open_session(s, &o);
	buf_consume(&s->from_guest, buf_len(&s->from_guest) - rest.len);
}

/* What the guest sends early waits: it must have no say in the login. */
static void on_guest_data(struct login *l, struct slice data)
{
	struct session *s = session_of(l);

	if (s->phase == PHASE_RELAYING) {
		login_to_server(l, data);
		return;
	}
	buf_put(&s->from_guest, data);
	if (s->from_guest.bad)
		login_refuse(l, 400, "too much came ahead of the login");
	else if (s->phase == PHASE_OPENING)
		read_opening(s);
	else
		login_hold_guest(l, true);
}

/* Some clients leave as soon as they have asked to cancel. */
static void on_guest_end(struct login *l)
{
	const struct session *s = session_of(l);

	if (s->phase == PHASE_RELAYING)
		conn_shutdown(l->server);
	else if (!s->cancels)
		login_end(l, NULL);
}

static void send_opening(struct login *l)
{
	struct session *s = session_of(l);

	login_to_server(l, buf_slice(&s->opening));
	buf_fini(&s->opening);
	s->phase = s->cancels ? PHASE_CANCELLING : PHASE_AUTHENTICATING;
	if (s->cancels)
		login_admit(l, CANCEL_IDLE_MS);
}

static void on_dialled(struct login *l)
{
	uint8_t room[2 * PG_LENGTH_LEN];
	struct buf request = buf_over(room, sizeof(room));

	if (session_of(l)->terms.tls == POSTGRES_TLS_NONE) {
		send_opening(l);
		return;
	}
	buf_be32(&request, sizeof(room));
	buf_be32(&request, PG_TLS_CODE);
	login_to_server(l, buf_slice(&request));
}

/* Anyone could have sent this, so none of it is kept or shown. */
static void read_tls_answer(struct session *s, struct slice answer)
{
	struct refusal why;

	if (slice_eq(answer, S("S"))) {
		login_secure_server(&s->login);
		return;
	}
	refusal_fill(&why, 502, "the server does not agree to TLS");
	if (slice_eq(answer, S("N")))
		refusal_advise(&why, "turn on ssl there, or give the rule "
				     "`tls: none` and use --waive-tls");
	login_end(&s->login, &why);
}

static void authenticate(struct session *s, const struct pg_message *m)
{
	AUTO(buf_fini) struct buf answer = buf_new(2 * PG_AUTH_ANSWER_MAX);
	struct login *l = &s->login;
	const SSL *ssl = conn_ssl(l->server);
	struct refusal why;

	if (pg_auth_step(&s->auth, m->body,
			 ssl != NULL ? SSL_get0_peer_certificate(ssl) : NULL,
			 login_secret(l), &answer, &why) < 0) {
		login_end(l, &why);
		return;
	}
	login_to_server(l, buf_slice(&answer));
	if (s->auth.awaits == PG_AUTH_DONE) {
		s->phase = PHASE_GREETING;
		tell(s, PG_AUTHENTICATION, S("\0\0\0\0"));
	}
}

static void pass_on_error(struct session *s, const struct pg_message *m)
{
	struct slice sqlstate = pg_sqlstate(m->body);
	struct refusal why;

	pass_on(s, m);
	s->told_why = true;
	refusal_fill(&why, 502, "the server refused the login (SQLSTATE %.*s)",
		     SLICE_FMT(sqlstate));
	if (slice_eq(sqlstate, S("28P01"))) /* invalid_password */
		refusal_advise(&why, "run `airlock secret set %s`",
			       s->login.binding->reference);
	login_end(&s->login, &why);
}

/* The process id stays, for clients that compare it with pg_backend_pid(). */
static void replace_key(struct session *s, struct slice key)
{
	memcpy(s->server_key, key.ptr, PG_KEY_LEN);
	memcpy(s->guest_key, key.ptr, PID_LEN);
	crypto_random(s->guest_key + PID_LEN, PG_KEY_LEN - PID_LEN);
	s->has_keys = true;
	LIST_INSERT_HEAD(&cancellable, s, link);
	tell(s, PG_KEY_DATA, slice_of(s->guest_key, PG_KEY_LEN));
}

static void begin_relaying(struct session *s, const struct pg_message *ready)
{
	AUTO(freep) char *text = NULL;

	if (s->is_redirected) {
		text = xasprintf("the rule logs in as %s to the database %s",
				 s->terms.user, s->terms.database);
		report(s, PG_NOTICE, "00000", text, "");
	}
	pass_on(s, ready);
	s->phase = PHASE_RELAYING;
	login_admit(&s->login, SESSION_IDLE_MS);
	login_hold_guest(&s->login, false);
	login_to_server(&s->login, buf_slice(&s->from_guest));
	buf_fini(&s->from_guest);
}

static void on_login_message(struct session *s, const struct pg_message *m)
{
	bool is_in = s->phase == PHASE_GREETING;

	if (m->type == PG_ERROR)
		pass_on_error(s, m);
	else if (m->type == PG_AUTHENTICATION && !is_in)
		authenticate(s, m);
	else if (is_in && (m->type == PG_PARAMETER || m->type == PG_NOTICE))
		pass_on(s, m);
	else if (is_in && m->type == PG_KEY_DATA && !s->has_keys &&
		 m->body.len == PG_KEY_LEN)
		replace_key(s, m->body);
	else if (is_in && m->type == PG_READY)
		begin_relaying(s, m);
	else if (m->type != PG_NOTICE)
		login_refuse(&s->login, 502,
			     "the server sent a message out of turn");
}

static void relay(struct session *s, struct slice data)
{
	struct login *l = &s->login;
	struct pg_piece piece;

	while (data.len > 0 && !l->ended) {
		if (!pg_replies_next(&s->replies, &data, &piece))
			login_refuse(l, 502, "the server's framing is broken");
		else if (piece.is_text)
			login_scrub_to_guest(l, piece.bytes, piece.ends_text);
		else
			login_to_guest(l, piece.bytes);
	}
}

static void read_login_messages(struct session *s, struct slice data)
{
	struct pg_message m;
	int more = 1;

	buf_put(&s->from_server, data);
	REQUIRE(!s->from_server.bad);

	struct slice rest = buf_slice(&s->from_server);

	while (!s->login.ended && s->phase != PHASE_RELAYING &&
	       (more = pg_take_message(&rest, LOGIN_MESSAGE_MAX, &m)) > 0)
		on_login_message(s, &m);
	if (more < 0) {
		login_refuse(&s->login, 502,
			     "the server does not speak PostgreSQL's protocol");
	} else if (s->phase == PHASE_RELAYING) {
		relay(s, rest);
		buf_fini(&s->from_server);
	} else {
		buf_consume(&s->from_server,
			    buf_len(&s->from_server) - rest.len);
	}
}

static void on_server_data(struct login *l, struct slice data)
{
	struct session *s = session_of(l);

	if (s->phase == PHASE_RELAYING)
		relay(s, data);
	else if (s->phase == PHASE_CONNECTING)
		read_tls_answer(s, data);
	else if (s->phase == PHASE_CANCELLING)
		login_end(l, NULL);
	else
		read_login_messages(s, data);
}

static bool is_granted(struct login *l)
{
	return postgres_terms_eq(&session_of(l)->terms, l->binding->terms);
}

static void describe(struct login *l, struct audit_record *record)
{
	struct session *s = session_of(l);
	struct buf path = buf_over(s->path, sizeof(s->path));

	if (s->cancels)
		record->method = S("CANCEL");
	if (s->phase == PHASE_OPENING)
		return;
	buf_u8(&path, '/');
	buf_str(&path, s->terms.database);
	record->path = buf_slice(&path);
}

static void session_free(struct login *l)
{
	struct session *s = session_of(l);

	if (s->has_keys)
		LIST_REMOVE(s, link);
	pg_auth_fini(&s->auth);
	buf_fini(&s->from_guest);
	buf_fini(&s->from_server);
	buf_fini(&s->opening);
	free(s);
}

void postgres_start(struct gateway *g, struct conn *guest,
		    const struct endpoint *to, struct slice heard)
{
	static const struct login_ops ops = {
		.binding_kind = BINDING_POSTGRES,
		.audit_kind = AUDIT_POSTGRES,
		.alpn = "\x0apostgresql",
		.on_guest_data = on_guest_data,
		.on_guest_end = on_guest_end,
		.on_dialled = on_dialled,
		.on_server_secure = send_opening,
		.on_server_data = on_server_data,
		.is_granted = is_granted,
		.explain = explain,
		.describe = describe,
		.free = session_free,
	};
	struct session *s = NEW(struct session);

	s->from_guest = buf_new(PG_OPENING_MAX + 2 * CONN_READ_MAX);
	s->from_server = buf_new_wiped(2 * LOGIN_MESSAGE_MAX + CONN_READ_MAX);
	s->opening = buf_new(PG_OPENING_MAX + KIB);
	login_begin(&s->login, &ops, g, guest, to);
	on_guest_data(&s->login, heard);
}

bool postgres_is_heard(struct slice heard)
{
	struct pg_opening o;
	struct refusal why;

	return pg_take_opening(&heard, &o, &why) > 0 && o.kind != PG_OPENS_TLS;
}
