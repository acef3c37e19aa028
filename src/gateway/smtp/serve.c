/* The guest's commands and messages, once the gateway has logged in. */
#include <inttypes.h>

#include "gateway/journal.h"
#include "gateway/smtp/state.h"

static void record(struct smtp *s, enum smtp_verb verb, struct slice address,
		   uint16_t code, const struct refusal *why)
{
	struct audit_record r = login_record(&s->login);
	char room[AUDIT_TEXT_MAX];
	struct buf path = buf_over(room, sizeof(room));

	buf_u8(&path, '<');
	buf_put(&path, slice_head(address, MAILBOX_LEN));
	buf_u8(&path, '>');
	r.method = slice_str(smtp_verb_name(verb));
	r.path = buf_slice(&path);
	r.status = code;
	if (why != NULL)
		refusal_record(why, &r);
	journal_add(s->login.activity.gateway->journal, &r);
}

void smtp_record_sent(struct smtp *s, uint16_t code)
{
	if (s->address[0] != '\0')
		record(s, s->verb, slice_str(s->address), code, NULL);
	s->address[0] = '\0';
}

static void say(struct smtp *s, const char *reply)
{
	login_to_guest(&s->login, slice_str(reply));
	login_to_guest(&s->login, S("\r\n"));
}

static void refuse(struct smtp *s, enum smtp_verb verb, struct slice address,
		   const struct refusal *why)
{
	bool lasting = why->status < 500;
	char room[SMTP_REFUSAL_MAX];
	struct buf reply = buf_over(room, sizeof(room));

	record(s, verb, address, lasting ? 550 : 452, why);
	smtp_refusal_write(&reply, lasting ? "550 5.7.1" : "452 4.5.3", why);
	login_to_guest(&s->login, buf_slice(&reply));
}

/* The server's replies. */

static void forget_transaction(struct smtp *s)
{
	s->sender[0] = '\0';
	buf_fini(&s->recipients);
	buf_fini(&s->header);
	s->phase = PHASE_COMMANDS;
}

static void on_reset(struct smtp *s, const struct smtp_reply *reply)
{
	if (reply->code != 250)
		login_refuse(&s->login, 502,
			     "the server refused RSET, with code %u",
			     reply->code);
}

static void reset(struct smtp *s)
{
	if (s->sender[0] == '\0')
		return;
	forget_transaction(s);
	s->on_reply = on_reset;
	login_to_server(&s->login, S("RSET\r\n"));
}

static void pass_reply(struct smtp *s, const struct smtp_reply *reply)
{
	if (reply->code / 100 == 3) {
		login_refuse(&s->login, 502, "the server is out of step");
		return;
	}
	if (reply->code < 300 && s->verb == SMTP_MAIL)
		memcpy(s->sender, s->address, sizeof(s->sender));
	if (reply->code < 300 && s->verb == SMTP_RCPT)
		buf_printf(&s->recipients, "%s ", s->address);
	if (s->verb == SMTP_DATA)
		forget_transaction(s);
	smtp_record_sent(s, reply->code);
	login_scrub_to_guest(&s->login, reply->lines, true);
}

static void expect_reply(struct smtp *s, enum smtp_verb verb,
			 struct slice address)
{
	REQUIRE(slice_to_str(address, s->address, sizeof(s->address)));
	s->verb = verb;
	s->on_reply = pass_reply;
}

/* The message. The server hears of it only once its header has passed. */

static void end_message(struct smtp *s)
{
	if (s->phase == PHASE_REFUSED) {
		refuse(s, SMTP_DATA, slice_str(s->sender), &s->refusal);
		reset(s);
		return;
	}
	expect_reply(s, SMTP_DATA, slice_str(s->sender));
	login_to_server(&s->login, S(".\r\n"));
}

static void on_go_ahead(struct smtp *s, const struct smtp_reply *reply)
{
	struct login *l = &s->login;

	s->phase = reply->code == 354 ? PHASE_BODY : PHASE_REFUSED;
	if (s->phase == PHASE_REFUSED) {
		refusal_fill(&s->refusal, reply->code >= 500 ? 403 : 502,
			     "the server refused DATA, with code %u",
			     reply->code);
	} else {
		/* Without one, the server would choose who it is from. */
		if (!s->has_from) {
			login_to_server(l, S("From: "));
			login_to_server(l, slice_str(s->sender));
			login_to_server(l, S("\r\n"));
		}
		login_to_server(l, buf_slice(&s->header));
		login_to_server(l, S("\r\n"));
	}
	if (!s->has_body)
		end_message(s);
}

static void end_header(struct smtp *s, bool has_body)
{
	int nfrom = smtp_header_check(buf_slice(&s->header), terms_of(s),
				      &s->refusal);

	if (nfrom < 0) {
		s->phase = PHASE_REFUSED;
		if (!has_body)
			end_message(s);
		return;
	}
	s->has_from = nfrom > 0;
	s->has_body = has_body;
	s->on_reply = on_go_ahead;
	login_to_server(&s->login, S("DATA\r\n"));
}

static void add_header_line(struct smtp *s, struct slice line)
{
	buf_put(&s->header, line);
	if (!s->header.bad)
		return;
	refusal_fill(&s->refusal, 400, "the message's header is over %zu bytes",
		     SMTP_HEADER_MAX);
	s->phase = PHASE_REFUSED;
}

static bool read_message(struct smtp *s, struct slice *in)
{
	struct slice line;
	struct refusal why;
	enum smtp_piece piece = smtp_lines_next(&s->lines, in, &line, &why);

	if (piece == SMTP_PIECE_NONE)
		return false;
	if (s->phase != PHASE_HEADER && piece == SMTP_PIECE_END) {
		end_message(s);
	} else if (s->phase == PHASE_BODY && piece == SMTP_PIECE_LINE) {
		login_to_server(&s->login, line);
	} else if (s->phase == PHASE_BODY) {
		/* Hanging up is the only way to take a message back. */
		login_end(&s->login, &why);
	} else if (s->phase == PHASE_REFUSED) {
		return true;
	} else if (piece == SMTP_PIECE_FLAWED) {
		s->refusal = why;
		s->phase = PHASE_REFUSED;
	} else if (piece == SMTP_PIECE_END || slice_eq(line, S("\r\n"))) {
		end_header(s, piece != SMTP_PIECE_END);
	} else {
		add_header_line(s, line);
	}
	return true;
}

/* The guest's commands. */

static void forward(struct smtp *s, const struct smtp_command *c)
{
	char room[2 * MAILBOX_LEN];
	struct buf line = buf_over(room, sizeof(room));

	smtp_command_write(&line, c, &s->signin.offers);
	REQUIRE(!line.bad);
	expect_reply(s, c->verb, c->address);
	login_to_server(&s->login, buf_slice(&line));
}

static void on_hello(struct smtp *s, const struct smtp_command *c)
{
	const struct smtp_offers *offers = &s->signin.offers;
	AUTO(buf_fini) struct buf reply = buf_new(KIB);

	reset(s);
	if (c->verb == SMTP_HELO) {
		buf_printf(&reply, "250 %s\r\n", s->login.to.host.text);
	} else {
		buf_printf(&reply, "250-%s\r\n", s->login.to.host.text);
		if (conn_ssl(s->login.guest) == NULL)
			buf_str(&reply, "250-STARTTLS\r\n");
		if (offers->eight_bit)
			buf_str(&reply, "250-8BITMIME\r\n");
		if (offers->size)
			buf_printf(&reply, "250-SIZE %" PRIu64 "\r\n",
				   offers->size_max);
		buf_str(&reply, "250-AUTH PLAIN LOGIN XOAUTH2\r\n"
				"250 PIPELINING\r\n");
	}
	login_to_guest(&s->login, buf_slice(&reply));
}

static void on_starttls(struct smtp *s, UNUSED const struct smtp_command *c)
{
	if (conn_ssl(s->login.guest) != NULL || s->sender[0] != '\0') {
		say(s, "503 5.5.1 airlock: it is too late for STARTTLS");
	} else {
		say(s, "220 2.0.0 go ahead");
		login_secure_guest(&s->login, S(""));
	}
}

/* Any user and password will do, and neither is read. */
static void prompt(struct smtp *s, const char *const *prompts)
{
	s->prompts = *prompts != NULL ? prompts + 1 : NULL;
	say(s, *prompts != NULL ? *prompts
				: "235 2.7.0 the gateway has logged in");
}

static void on_auth(struct smtp *s, const struct smtp_command *c)
{
	static const char *const once[] = {"334 ", NULL};
	static const char *const name_then_password[] = {
		"334 VXNlcm5hbWU6", "334 UGFzc3dvcmQ6", NULL};
	struct slice response = c->argument, name = slice_cut(&response, ' ');
	size_t answered = response.len > 0;

	if (slice_eq_nocase(name, S("LOGIN")))
		prompt(s, name_then_password + answered);
	else if (slice_eq_nocase(name, S("PLAIN")) ||
		 slice_eq_nocase(name, S("XOAUTH2")))
		prompt(s, once + answered);
	else
		say(s, "504 5.5.4 airlock: use PLAIN, with any password");
}

static void on_auth_line(struct smtp *s, struct slice line)
{
	const char *const *prompts = TAKE(s->prompts);

	if (slice_eq(line, S("*")))
		say(s, "501 5.7.0 cancelled");
	else
		prompt(s, prompts);
}

static void on_mail(struct smtp *s, const struct smtp_command *c)
{
	struct refusal why;

	if (s->sender[0] != '\0') {
		say(s, "503 5.5.1 airlock: a message is under way; send RSET");
	} else if (!smtp_patterns_cover(&terms_of(s)->senders, c->address)) {
		refusal_fill(&why, 403, "%.*s is not among the rule's senders",
			     SLICE_FMT(c->address));
		refuse(s, c->verb, c->address, &why);
	} else {
		forward(s, c);
	}
}

static void on_rcpt(struct smtp *s, const struct smtp_command *c)
{
	struct refusal why;

	if (s->sender[0] == '\0') {
		say(s, "503 5.5.1 airlock: no sender has been accepted");
	} else if (!smtp_patterns_cover(&terms_of(s)->recipients, c->address)) {
		refusal_fill(&why, 403,
			     "%.*s is not among the rule's recipients",
			     SLICE_FMT(c->address));
		refuse(s, c->verb, c->address, &why);
	} else if (buf_len(&s->recipients) + 2 * (size_t)MAILBOX_LEN >
		   SMTP_RECIPIENTS_SIZE) {
		refusal_fill(&why, 503, "too many recipients for one message");
		refuse(s, c->verb, c->address, &why);
	} else {
		forward(s, c);
	}
}

static void on_data(struct smtp *s, UNUSED const struct smtp_command *c)
{
	if (buf_len(&s->recipients) == 0) {
		say(s, "503 5.5.1 airlock: no recipient has been accepted");
		return;
	}
	s->lines = (struct smtp_lines){0};
	s->phase = PHASE_HEADER;
	say(s, "354 end it with <CRLF>.<CRLF>");
}

/* Its chunk follows unasked, and must not be read as commands. */
static void on_bdat(struct smtp *s, UNUSED const struct smtp_command *c)
{
	login_refuse(&s->login, 400, "BDAT is not supported; use DATA");
}

static void on_rset(struct smtp *s, UNUSED const struct smtp_command *c)
{
	reset(s);
	say(s, "250 2.0.0 OK");
}

static void on_quit(struct smtp *s, UNUSED const struct smtp_command *c)
{
	say(s, "221 2.0.0 goodbye");
	login_to_server(&s->login, S("QUIT\r\n"));
	login_end(&s->login, NULL);
}

static void on_unknown(struct smtp *s, UNUSED const struct smtp_command *c)
{
	say(s, "502 5.5.1 airlock: this command is not supported");
}

static void (*const handlers[SMTP_VERBS])(struct smtp *s,
					  const struct smtp_command *c) = {
	[SMTP_UNKNOWN] = on_unknown, [SMTP_EHLO] = on_hello,
	[SMTP_HELO] = on_hello,	     [SMTP_STARTTLS] = on_starttls,
	[SMTP_AUTH] = on_auth,	     [SMTP_MAIL] = on_mail,
	[SMTP_RCPT] = on_rcpt,	     [SMTP_DATA] = on_data,
	[SMTP_BDAT] = on_bdat,	     [SMTP_RSET] = on_rset,
	[SMTP_NOOP] = forward,	     [SMTP_QUIT] = on_quit,
};

static bool read_command(struct smtp *s, struct slice *in)
{
	struct smtp_command c;
	struct slice line;
	struct refusal why;
	int found = smtp_take_line(in, &line, &why);

	if (found < 0)
		login_end(&s->login, &why);
	else if (found == 0)
		return false;
	else if (!conn_has_room(s->login.guest))
		login_refuse(&s->login, 400,
			     "the client does not read its replies");
	else if (s->prompts != NULL)
		on_auth_line(s, line);
	else if (smtp_command_parse(line, &c, &why) < 0)
		refuse(s, c.verb, c.address, &why);
	else if (c.verb == SMTP_STARTTLS && in->len > 0)
		/* RFC 3207, section 6: it could pass for what TLS has carried.
		 */
		login_refuse(&s->login, 400,
			     "more came after STARTTLS, ahead of TLS");
	else
		handlers[c.verb](s, &c);
	return true;
}

bool smtp_serve(struct smtp *s, struct slice *in)
{
	return s->phase == PHASE_COMMANDS ? read_command(s, in)
					  : read_message(s, in);
}

bool smtp_transaction_stands(const struct smtp *s)
{
	const struct smtp_terms *t = terms_of(s);
	struct slice rest = buf_slice(&s->recipients);
	struct refusal why;

	if (s->address[0] != '\0' &&
	    !smtp_patterns_cover(s->verb == SMTP_RCPT ? &t->recipients
						      : &t->senders,
				 slice_str(s->address)))
		return false;
	if (s->sender[0] != '\0' &&
	    !smtp_patterns_cover(&t->senders, slice_str(s->sender)))
		return false;
	while (rest.len > 0)
		if (!smtp_patterns_cover(&t->recipients, slice_cut(&rest, ' ')))
			return false;
	return (s->phase != PHASE_BODY && s->on_reply != on_go_ahead) ||
	       smtp_header_check(buf_slice(&s->header), t, &why) >= 0;
}
