/*
 * A hostile guest and a mail server that may misbehave, with real TLS, while
 * the rule and the secret change. The server checks what it hears: nothing but
 * the opening in the clear, and only the rule's senders and recipients.
 */
#include <openssl/err.h>
#include <signal.h>

#include "crypto/ca.h"
#include "crypto/p256.h"
#include "fuzz/fuzz.h"
#include "fuzz/gateway_rig.h"
#include "gateway/leaves.h"
#include "gateway/smtp/message.h"
#include "gateway/smtp/wire.h"
#include "gateway/tls.h"

#define RULE(port, recipients)                                                 \
	"{rule_id: p" port ", destination: {exact_host: api.example, "         \
	"port: " port "}, smtp: {credential_reference_id: token, user: u, "    \
	"senders: [me@a.example], recipients: ['" recipients "']}}"
#define POLICY(recipients)                                                     \
	"egress: {default_action: deny, "                                      \
	"allow: [{domain: api.example, ports: [465, 587]}]}\n"                 \
	"tls_interception: on\nnetwork_credential_rules: "                     \
	"[" RULE("465", recipients) ", " RULE("587", recipients) "]"
#define WIDE POLICY("*@a.example")
#define NARROW POLICY("you@a.example")

#define STEPS_MAX 32
#define ROUNDS 12 /* enough for a whole login */

/* The harness's end of a connection. */
struct end {
	int fd;
	SSL *ssl; /* or NULL */
	struct buf heard;
};

struct run {
	struct rig rig;
	struct end guest, server;
	bool implicit_tls;

	struct slice next_reply; /* in place of the usual one */
	bool has_greeted, is_mute;
	bool is_lost; /* it has spoken out of turn, and cannot follow */
	enum {
		AT_COMMAND,
		AT_PROMPT,
		IN_HEADER,
		IN_BODY
	} state;
	struct buf header;
};

static const struct host name = {.text = "api.example"};
static struct ca *ca;
static struct buf root;
static SSL_CTX *client_context, *server_context;
static struct policy *wide;

static void set_up(void)
{
	AUTO(buf_fini) struct buf der = buf_new(CA_OUTPUT_MAX);
	const uint8_t zeros[CA_SEED_LEN] = {0};
	struct secret *seed = secret_new(slice_of(zeros, sizeof(zeros)));
	uint8_t point[P256_POINT_LEN];
	EVP_PKEY *key = p256_derive(secret_expose(seed), S("server"), point);
	struct err e;

	signal(SIGPIPE, SIG_IGN);
	root = buf_new(CA_OUTPUT_MAX);
	client_context = SSL_CTX_new(TLS_client_method());
	server_context = SSL_CTX_new(TLS_server_method());
	REQUIRE(ca_derive(seed, "t", "s", &ca, &e) == 0 &&
		ca_write_pem(ca, time(NULL), &root, &e) == 0 &&
		ca_issue(ca, &name, slice_of(point, sizeof(point)), time(NULL),
			 &der, &e) == 0 &&
		SSL_CTX_use_certificate_ASN1(server_context, (int)buf_len(&der),
					     buf_slice(&der).ptr) &&
		SSL_CTX_use_PrivateKey(server_context, key) &&
		policy_parse(S(WIDE), &wide, &e) == 0);
	EVP_PKEY_free(key);
	secret_free(seed);
}

static void start_tls(struct end *end, SSL_CTX *context)
{
	if (end->fd < 0 || end->ssl != NULL)
		return;
	end->ssl = SSL_new(context);
	REQUIRE(end->ssl != NULL && SSL_set_fd(end->ssl, end->fd));
	(context == server_context ? SSL_set_accept_state
				   : SSL_set_connect_state)(end->ssl);
}

/* False if it was not sent. */
static bool say(struct end *end, struct slice text)
{
	if (end->ssl == NULL)
		return send(end->fd, text.ptr, text.len, MSG_DONTWAIT) ==
		       (ssize_t)text.len;
	return SSL_is_init_finished(end->ssl) &&
	       SSL_write(end->ssl, text.ptr, (int)text.len) > 0;
}

static void hear(struct end *end)
{
	uint8_t room[4 * KIB];
	int n;

	if (end->ssl == NULL)
		stream_drain(end->fd, &end->heard);
	while (end->ssl != NULL &&
	       (n = SSL_read(end->ssl, room, sizeof(room))) > 0)
		buf_put(&end->heard, slice_of(room, (size_t)n));
	ERR_clear_error();
}

/* The server. */

static uint16_t reply(struct run *r, const char *usual)
{
	struct slice text = TAKE_LEAVING(r->next_reply, S(""));
	struct smtp_reply sent = {0};
	struct refusal why;

	if (text.len == 0)
		text = slice_str(usual);
	r->is_lost |= !say(&r->server, text) ||
		      smtp_take_reply(&text, &sent, &why) <= 0 || text.len > 0;
	return sent.code;
}

static void on_message_line(struct run *r, struct slice line)
{
	struct refusal why;

	if (slice_eq(line, S("."))) {
		REQUIRE(r->state == IN_BODY);
		r->state = AT_COMMAND;
		reply(r, "250 queued for " RIG_SECRET "\r\n");
	} else if (r->state == IN_HEADER && line.len == 0) {
		REQUIRE(smtp_header_check(buf_slice(&r->header),
					  policy_binding(wide, 0)->terms,
					  &why) == 1);
		buf_clear(&r->header);
		r->state = IN_BODY;
	} else if (r->state == IN_HEADER) {
		buf_put(&r->header, line);
		buf_str(&r->header, "\r\n");
	}
}

static void on_command(struct run *r, struct slice line)
{
	struct smtp_command c;
	struct refusal why;

	REQUIRE(smtp_command_parse(line, &c, &why) == 0);
	REQUIRE(c.verb != SMTP_UNKNOWN && c.verb != SMTP_BDAT);
	REQUIRE(r->server.ssl != NULL || c.verb == SMTP_EHLO ||
		c.verb == SMTP_STARTTLS);
	REQUIRE(c.verb != SMTP_MAIL ||
		slice_eq_nocase(c.address, S("me@a.example")));
	if (c.verb == SMTP_RCPT) {
		slice_cut(&c.address, '@');
		REQUIRE(slice_eq_nocase(c.address, S("a.example")));
	}
	if (c.verb == SMTP_EHLO) {
		reply(r, "250-x\r\n250-STARTTLS\r\n250 AUTH PLAIN\r\n");
	} else if (c.verb == SMTP_STARTTLS) {
		if (reply(r, "220 go\r\n") == 220)
			start_tls(&r->server, server_context);
	} else if (c.verb == SMTP_AUTH) {
		r->state = reply(r, "334 \r\n") == 334 ? AT_PROMPT : AT_COMMAND;
	} else if (c.verb == SMTP_DATA) {
		r->state = reply(r, "354 \r\n") == 354 ? IN_HEADER : AT_COMMAND;
	} else {
		reply(r, "250 ok\r\n");
	}
}

static void on_line(struct run *r, struct slice line)
{
	REQUIRE(!slice_has(line, '\0'));
	if (r->state == AT_COMMAND)
		on_command(r, line);
	else if (r->state != AT_PROMPT)
		on_message_line(r, line);
	else if (reply(r, "235 ok\r\n") != 334)
		r->state = AT_COMMAND;
}

static void serve(struct run *r)
{
	struct end *server = &r->server;
	struct slice rest, line;
	struct refusal why;
	int found = 0;

	server->fd = rig_newest(&r->rig.upstreams);
	if (server->fd < 0 || r->is_mute)
		return;
	if (r->implicit_tls)
		start_tls(server, server_context);
	hear(server);
	if ((server->ssl == NULL || SSL_is_init_finished(server->ssl)) &&
	    !TAKE_LEAVING(r->has_greeted, true))
		reply(r, "220 hello\r\n");
	rest = buf_slice(&server->heard);
	while (!r->is_lost && (found = smtp_take_line(&rest, &line, &why)) > 0)
		on_line(r, line);
	REQUIRE(found >= 0);
	buf_consume(&server->heard, buf_len(&server->heard) - rest.len);
}

/* The script. */

/* The vault's answer, whichever number the gateway has asked under. */
static void certify(struct gateway *g)
{
	AUTO(buf_fini) struct buf der = buf_new(CA_OUTPUT_MAX);
	struct err e;

	REQUIRE(ca_issue(ca, &name, tls_public_key(g->tls), time(NULL), &der,
			 &e) == 0);
	for (uint32_t id = 1; id <= STEPS_MAX; id++)
		leaves_deliver(g->leaves, id, buf_slice(&der));
	gateway_review(g);
}

static void take_step(struct run *r, uint8_t letter, struct slice bytes)
{
	switch (letter) {
	case 'c':
	case 'i':
		if (r->guest.fd >= 0)
			break;
		r->implicit_tls = letter == 'i';
		rig_connect(&r->rig, RIG_POOL, r->implicit_tls ? 465 : 587);
		r->guest.fd = rig_newest(&r->rig.guests);
		break;
	case 't':
		start_tls(&r->guest, client_context);
		break;
	case 'v':
		certify(r->rig.gateway);
		break;
	case 'r':
		r->next_reply = bytes;
		return;
	case 'u':
		r->is_lost |= say(&r->server, bytes);
		return;
	case 'm':
		r->is_mute = !r->is_mute;
		break;
	case 'e':
	case 'E':
		shutdown(letter == 'e' ? r->guest.fd : r->server.fd, SHUT_WR);
		return;
	case 'p':
	case 'P':
		rig_set_policy(&r->rig, letter == 'p' ? WIDE : NARROW);
		break;
	case 's':
		rig_lend(&r->rig, LEASE_MISSING);
		break;
	default:
		break;
	}
	if (bytes.len > 0)
		say(&r->guest, bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice script = slice_of(data, size), bytes;
	bool is_quoted = slice_holds(script, S(RIG_SECRET));
	struct run r = {.guest = {-1, NULL, buf_new(MIB)},
			.server = {-1, NULL, buf_new(MIB)},
			.header = buf_new(MIB)};
	uint8_t letter = 0;
	struct err e;

	if (ca == NULL)
		set_up();
	rig_init(&r.rig, WIDE);
	REQUIRE(tls_add_roots(r.rig.gateway->tls, buf_slice(&root), &e) == 0);
	for (int i = 0;
	     i < STEPS_MAX && rig_next_step(&script, &letter, &bytes); i++) {
		take_step(&r, letter, bytes);
		for (int round = 0; round < ROUNDS; round++) {
			ERR_clear_error();
			rig_turn(&r.rig);
			serve(&r);
			hear(&r.guest);
		}
	}
	REQUIRE(is_quoted ||
		!slice_holds(buf_slice(&r.guest.heard), S(RIG_SECRET)));
	SSL_free(r.guest.ssl);
	SSL_free(r.server.ssl);
	buf_fini(&r.guest.heard);
	buf_fini(&r.server.heard);
	buf_fini(&r.header);
	rig_fini(&r.rig);
	return 0;
}
