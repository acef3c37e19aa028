/*
 * A connection on which the gateway logs in for the guest: what PostgreSQL and
 * SMTP share. It holds both ends, judges the rule afresh after every change,
 * and writes the audit record. Distrusts the guest and the server.
 *
 * A protocol embeds a struct login in its own state. Only the end of a login
 * calls back before returning. From then on `ended` is set and every function
 * here is harmless: the memory lasts until the loop's turn is over.
 */
#pragma once

#include <openssl/ssl.h>

#include "crypto/secret.h"
#include "gateway/dial.h"
#include "gateway/gateway.h"
#include "http/conn.h"
#include "scrub/stream.h"

/* From the guest's connection until login_admit(). */
#define LOGIN_PATIENCE_MS 60000

struct login;

struct login_ops {
	enum binding_kind binding_kind;
	enum audit_kind audit_kind;
	const char *alpn; /* as http/alpn.h spells them, or NULL */
	void (*on_guest_data)(struct login *l, struct slice data);
	/* Optional: after login_secure_guest(). */
	void (*on_guest_secure)(struct login *l);
	/* The guest will send no more. If NULL, that ends the login. */
	void (*on_guest_end)(struct login *l);
	/* After login_dial(), and after login_secure_server(). */
	void (*on_dialled)(struct login *l);
	void (*on_server_secure)(struct login *l);
	void (*on_server_data)(struct login *l, struct slice data);
	/* After login_dial(): whether l->binding grants what it did then. */
	bool (*is_granted)(struct login *l);
	/* Tells the guest, with login_to_guest(), why this is the end. */
	void (*explain)(struct login *l, const struct refusal *why);
	/* Optional: adds to the record, which may borrow from l. */
	void (*describe)(struct login *l, struct audit_record *record);
	/* Frees whatever l is embedded in. */
	void (*free)(struct login *l);
};

struct login {
	struct activity activity;
	const struct login_ops *ops;
	struct endpoint to;
	/*
	 * Of the policy in force, so keep no pointer into it across callbacks.
	 * NULL if no rule is for `to`, which login_check() refuses.
	 */
	const struct binding *binding;
	struct conn *guest, *server;
	bool ended;

	/* The rest is for login.c. */
	struct dial dial;
	struct secret *secret;
	struct stream scrub;
	struct buf hello; /* of the guest's TLS, until we have a certificate */
	struct timer patience;
	struct deferred reap;
	SSL_SESSION *tls_session;
	char *rule, *rule_id, *reference; /* as last judged */
	uint64_t began_ms, bytes_sent, bytes_received;
	bool wants_server, dialling, verified, used_secret, admitted;
	bool awaits_leaf, guest_shakes, server_shakes;
	bool guest_held, guest_ended, guest_full, server_full;
};

/* Takes the connection. l is zeroed. */
void login_begin(struct login *l, const struct login_ops *ops,
		 struct gateway *g, struct conn *guest,
		 const struct endpoint *to);

/* Whether a rule is for this connection. If not, ends the login. */
MUST_CHECK bool login_check(struct login *l);

/*
 * Ends both connections, after what was written, and records it. With a
 * refusal, the guest is told first.
 */
void login_end(struct login *l, const struct refusal *why);
/* The same, with a refusal made on the spot. */
void login_refuse(struct login *l, uint16_t status, const char *fmt, ...)
	PRINTF(3, 4);

/*
 * Ends the guest's TLS as the host that it dialled. `hello` is what has come of
 * the handshake already. Nothing may be written until it is over.
 */
void login_secure_guest(struct login *l, struct slice hello);

/*
 * After login_check(): waits for the rule's secret, then dials. Unless the
 * server is to be `verified` by TLS, the operator must have waived that.
 */
void login_dial(struct login *l, bool verified);
/* The caller has made sure that the server sent nothing ahead of TLS. */
void login_secure_server(struct login *l);

/*
 * The rule's secret, valid until the callback returns. Call it before
 * login_admit(), and unless TLS was waived, after on_server_secure().
 */
struct slice login_secret(struct login *l);

/*
 * The server has accepted us, and from now on may hang up. Lifts the deadline,
 * and sets one for silence.
 */
void login_admit(struct login *l, uint64_t idle_ms);

/* For a protocol that logs more than the connection. It borrows from l. */
struct audit_record login_record(const struct login *l);

/* Stops hearing the guest, but for at most CONN_READ_MAX bytes more. */
void login_hold_guest(struct login *l, bool held);

/*
 * Each takes the bytes as they are. A full server pauses the guest, and a full
 * guest the server; until login_admit(), itself too.
 */
void login_to_server(struct login *l, struct slice data);
void login_to_guest(struct login *l, struct slice data);
/*
 * For the server's words: masks secrets, and keeps the length. What may begin
 * one is held back, unless the text ends here, which `last` says.
 */
void login_scrub_to_guest(struct login *l, struct slice data, bool last);
