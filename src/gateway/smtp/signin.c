#include "gateway/smtp/signin.h"

#include "base/text.h"
#include "policy/kind_smtp.h"

#define RESPONSE_MAX (2 * SECRET_LEN_MAX)

/* What the guest calls itself would end up in a Received header. */
#define EHLO "EHLO [127.0.0.1]\r\n"

static const struct smtp_terms *terms_of(const struct login *l)
{
	return l->binding->terms;
}

static void on_greeting(struct smtp_signin *s, struct login *l)
{
	s->step = SIGNIN_OFFERS;
	login_to_server(l, S(EHLO));
}

static void on_offers(struct smtp_signin *s, struct login *l)
{
	bool oauth = terms_of(l)->oauth;

	s->step = SIGNIN_SECRET_PROMPT;
	if (!s->secure && s->offers.starttls) {
		s->step = SIGNIN_STARTTLS;
		login_to_server(l, S("STARTTLS\r\n"));
	} else if (!s->secure) {
		login_refuse(
			l, 502,
			"the server does not offer STARTTLS, and the secret goes only over TLS");
	} else if (oauth && s->offers.xoauth2) {
		login_to_server(l, S("AUTH XOAUTH2\r\n"));
	} else if (!oauth && s->offers.plain) {
		login_to_server(l, S("AUTH PLAIN\r\n"));
	} else if (!oauth && s->offers.login) {
		s->step = SIGNIN_USER_PROMPT;
		login_to_server(l, S("AUTH LOGIN\r\n"));
	} else {
		login_refuse(l, 502, "the server does not offer AUTH %s",
			     oauth ? "XOAUTH2" : "PLAIN or LOGIN");
	}
}

static void on_starttls(UNUSED struct smtp_signin *s, struct login *l)
{
	login_secure_server(l);
}

/* RFC 3207, 4.2: what was learnt before TLS no longer counts. */
void smtp_signin_on_secure(struct smtp_signin *s, struct login *l)
{
	s->secure = true;
	if (s->step == SIGNIN_STARTTLS)
		on_greeting(s, l);
}

static void respond(struct login *l, struct slice response)
{
	AUTO(buf_fini) struct buf line = buf_new_wiped(RESPONSE_MAX);

	text_base64(&line, response);
	buf_str(&line, "\r\n");
	REQUIRE(!line.bad);
	login_to_server(l, buf_slice(&line));
}

static void on_user_prompt(struct smtp_signin *s, struct login *l)
{
	s->step = SIGNIN_SECRET_PROMPT;
	respond(l, slice_str(terms_of(l)->user));
}

static void on_secret_prompt(struct smtp_signin *s, struct login *l)
{
	AUTO(buf_fini) struct buf response = buf_new_wiped(RESPONSE_MAX);
	const struct smtp_terms *t = terms_of(l);
	struct slice secret = login_secret(l);

	if (slice_has(secret, '\0') || slice_has(secret, '\1')) {
		login_refuse(l, 403, "the secret %s has a control character",
			     l->binding->reference);
		return;
	}
	if (t->oauth) {
		buf_printf(&response, "user=%s\1auth=Bearer ", t->user);
	} else if (s->offers.plain) { /* RFC 4616 */
		buf_u8(&response, 0);
		buf_str(&response, t->user);
		buf_u8(&response, 0);
	}
	buf_put(&response, secret);
	buf_str(&response, t->oauth ? "\1\1" : "");
	s->step = SIGNIN_VERDICT;
	respond(l, buf_slice(&response));
}

static void on_verdict(struct smtp_signin *s, UNUSED struct login *l)
{
	s->step = SIGNIN_DONE;
}

void smtp_signin_on_reply(struct smtp_signin *s, struct login *l,
			  const struct smtp_reply *reply)
{
	static const struct {
		uint16_t code;
		void (*go_on)(struct smtp_signin *s, struct login *l);
		const char *subject;
	} steps[SIGNIN_DONE] = {
		[SIGNIN_GREETING] = {220, on_greeting, "the connection"},
		[SIGNIN_OFFERS] = {250, on_offers, "EHLO"},
		[SIGNIN_STARTTLS] = {220, on_starttls, "STARTTLS"},
		[SIGNIN_USER_PROMPT] = {334, on_user_prompt, "AUTH"},
		[SIGNIN_SECRET_PROMPT] = {334, on_secret_prompt, "AUTH"},
		[SIGNIN_VERDICT] = {235, on_verdict,
				    "the rule's user and secret"},
	};

	REQUIRE(s->step < SIGNIN_DONE);
	if (reply->code != steps[s->step].code) {
		login_refuse(l, 502, "the server refused %s, with code %u",
			     steps[s->step].subject, reply->code);
		return;
	}
	if (s->step == SIGNIN_OFFERS)
		s->offers = smtp_offers_in(reply);
	steps[s->step].go_on(s, l);
}
