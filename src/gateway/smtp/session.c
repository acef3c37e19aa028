#include "gateway/smtp/session.h"

#include "base/mem.h"
#include "gateway/journal.h"
#include "gateway/smtp/state.h"

/* Where TLS is implicit, a guest that is silent so long awaits a greeting. */
#define HELLO_PATIENCE_MS 5000
#define JOURNAL_RETRY_MS 20
#define IDLE_MS 600000 /* RFC 5321, 4.5.3.2.6 */
#define INPUT_MAX (2 * CONN_READ_MAX + SMTP_COMMAND_MAX)

static struct smtp *smtp_of(struct login *l)
{
	return CONTAINER_OF(l, struct smtp, login);
}

static bool is_listening(struct smtp *s)
{
	if (s->login.ended || s->phase < PHASE_COMMANDS || s->on_reply != NULL)
		return false;
	if (s->phase != PHASE_COMMANDS ||
	    !journal_is_behind(s->login.activity.gateway->journal))
		return true;
	timer_start(&s->pause, JOURNAL_RETRY_MS);
	return false;
}

static void serve(struct smtp *s)
{
	struct slice in = buf_slice(&s->input);
	bool starved = false;

	while (!starved && is_listening(s))
		starved = !smtp_serve(s, &in);
	buf_consume(&s->input, buf_len(&s->input) - in.len);
	if (buf_len(&s->input) == 0)
		buf_fini(&s->input);
	if (starved && s->input_ended)
		login_end(&s->login, NULL);
	login_hold_guest(&s->login, buf_len(&s->input) > 0 && !starved);
}

static void dial(struct login *l)
{
	struct smtp *s = smtp_of(l);

	if (s->phase > PHASE_EARLY || !login_check(l))
		return;
	s->phase = PHASE_EARLY;
	s->signed_as = (struct smtp_terms){xstrdup(terms_of(s)->user),
					   terms_of(s)->implicit_tls,
					   terms_of(s)->oauth};
	login_dial(l, true);
}

static void on_pause_over(struct timer *t)
{
	struct smtp *s = CONTAINER_OF(t, struct smtp, pause);

	if (s->phase == PHASE_OPENING)
		dial(&s->login);
	else
		serve(s);
}

static void on_guest_data(struct login *l, struct slice data)
{
	struct smtp *s = smtp_of(l);
	struct refusal why;

	if (s->phase == PHASE_OPENING) {
		timer_stop(&s->pause);
		s->phase = PHASE_EARLY;
		if (data.ptr[0] == SSL3_RT_HANDSHAKE) {
			login_secure_guest(l, data);
			return;
		}
		dial(l);
	}
	buf_put(&s->input, data);
	if (s->input.bad)
		login_refuse(l, 400, "the client sends too far ahead");
	else if (budget_charge(&l->activity.gateway->budget, data.len, &why) <
		 0)
		login_end(l, &why);
	else
		serve(s);
}

static void on_guest_end(struct login *l)
{
	struct smtp *s = smtp_of(l);

	s->input_ended = true;
	if (s->phase < PHASE_COMMANDS && buf_len(&s->input) == 0)
		login_end(l, NULL);
	else
		serve(s);
}

static void on_dialled(struct login *l)
{
	if (smtp_of(l)->signed_as.implicit_tls)
		login_secure_server(l);
}

static void on_server_secure(struct login *l)
{
	smtp_signin_on_secure(&smtp_of(l)->signin, l);
}

static void greet(struct smtp *s)
{
	AUTO(freep)
	char *greeting =
		xasprintf("220 %s ESMTP airlock\r\n", s->login.to.host.text);

	login_admit(&s->login, IDLE_MS);
	s->phase = PHASE_COMMANDS;
	login_to_guest(&s->login, slice_str(greeting));
}

static void take_reply(struct smtp *s, const struct smtp_reply *reply,
		       bool more)
{
	struct login *l = &s->login;

	if (s->signin.step == SIGNIN_STARTTLS && more) {
		login_refuse(
			l, 502,
			"the server sent more after STARTTLS, ahead of TLS");
	} else if (s->signin.step != SIGNIN_DONE) {
		smtp_signin_on_reply(&s->signin, l, reply);
		if (s->signin.step == SIGNIN_DONE)
			greet(s);
	} else if (s->on_reply != NULL) {
		TAKE(s->on_reply)(s, reply);
	} else {
		/* If it has left DATA, it would take the rest for commands. */
		login_refuse(l, 502, "the server broke off, with code %u",
			     reply->code);
	}
}

static void on_server_data(struct login *l, struct slice data)
{
	struct smtp *s = smtp_of(l);
	struct smtp_reply reply;
	struct refusal why;
	int found = 0;

	buf_put(&s->replies, data);
	REQUIRE(!s->replies.bad);

	struct slice in = buf_slice(&s->replies);

	while (!l->ended && (found = smtp_take_reply(&in, &reply, &why)) > 0)
		take_reply(s, &reply, in.len > 0);
	if (found < 0)
		login_end(l, &why);
	buf_consume(&s->replies, buf_len(&s->replies) - in.len);
	serve(s);
}

static bool is_granted(struct login *l)
{
	const struct smtp *s = smtp_of(l);

	return smtp_same_login(&s->signed_as, terms_of(s)) &&
	       smtp_transaction_stands(s);
}

static struct slice last_words(const struct refusal *why,
			       char room[static SMTP_REFUSAL_MAX])
{
	struct buf reply = buf_over(room, SMTP_REFUSAL_MAX);

	smtp_refusal_write(&reply,
			   why->status < 500 ? "554 5.7.1" : "421 4.4.0", why);
	return buf_slice(&reply);
}

static void explain(struct login *l, const struct refusal *why)
{
	char room[SMTP_REFUSAL_MAX];

	login_to_guest(l, last_words(why, room));
}

void smtp_turn_away(struct conn *guest, const struct refusal *why)
{
	char room[SMTP_REFUSAL_MAX];

	conn_write(guest, last_words(why, room));
	conn_close(guest);
}

/* The server may have taken a message that it has not yet answered. */
static void describe(struct login *l, UNUSED struct audit_record *record)
{
	smtp_record_sent(smtp_of(l), 0);
}

static void smtp_free(struct login *l)
{
	struct smtp *s = smtp_of(l);

	timer_stop(&s->pause);
	buf_fini(&s->recipients);
	buf_fini(&s->header);
	buf_fini(&s->input);
	buf_fini(&s->replies);
	free((void *)s->signed_as.user);
	free(s);
}

void smtp_start(struct gateway *g, struct conn *guest,
		const struct endpoint *to, struct slice heard)
{
	static const struct login_ops ops = {
		.binding_kind = BINDING_SMTP,
		.audit_kind = AUDIT_SMTP,
		.on_guest_data = on_guest_data,
		.on_guest_secure = dial,
		.on_guest_end = on_guest_end,
		.on_dialled = on_dialled,
		.on_server_secure = on_server_secure,
		.on_server_data = on_server_data,
		.is_granted = is_granted,
		.explain = explain,
		.describe = describe,
		.free = smtp_free,
	};
	struct smtp *s = NEW(struct smtp);

	s->input = buf_new(INPUT_MAX);
	s->replies = buf_new_wiped(SMTP_REPLY_MAX + CONN_READ_MAX);
	s->recipients = buf_new(SMTP_RECIPIENTS_SIZE);
	s->header = buf_new(SMTP_HEADER_MAX);
	timer_init(&s->pause, g->loop, on_pause_over);
	login_begin(&s->login, &ops, g, guest, to);
	if (!login_check(&s->login))
		return;
	if (terms_of(s)->implicit_tls)
		timer_start(&s->pause, HELLO_PATIENCE_MS);
	else
		dial(&s->login);
	if (heard.len > 0)
		on_guest_data(&s->login, heard);
}
