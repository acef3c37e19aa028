/* One SMTP connection. For session.c, which runs it, and serve.c. */
#pragma once

#include "gateway/smtp/message.h"
#include "gateway/smtp/signin.h"
#include "policy/mailbox.h"

#define SMTP_RECIPIENTS_SIZE (32 * KIB) /* over 100: RFC 5321, 4.5.3.1.8 */

/* What the guest is sending. */
enum phase {
	PHASE_OPENING, /* the start of TLS, or else nothing */
	PHASE_EARLY,   /* nothing, for it has not been greeted */
	PHASE_COMMANDS,
	PHASE_HEADER,
	PHASE_BODY,
	PHASE_REFUSED, /* the rest of a message that will not go */
};

struct smtp {
	struct login login;
	struct smtp_signin signin;
	struct smtp_terms signed_as; /* owns its user, and has no patterns */
	struct buf input, replies;
	struct timer pause;
	enum phase phase;
	bool input_ended;
	const char *const *prompts; /* of AUTH, after the one last sent */

	/* Optional: the guest is not heard until this has had the reply. */
	void (*on_reply)(struct smtp *s, const struct smtp_reply *reply);
	enum smtp_verb verb;	       /* that was last sent for the guest */
	char address[MAILBOX_LEN + 1]; /* that it is logged under, or empty */

	/* The transaction, which is under way if there is a sender. */
	char sender[MAILBOX_LEN + 1];
	struct buf recipients; /* each followed by a space */
	struct buf header;
	struct smtp_lines lines;
	bool has_from, has_body;
	struct refusal refusal; /* in PHASE_REFUSED */
};

static inline const struct smtp_terms *terms_of(const struct smtp *s)
{
	return s->login.binding->terms;
}

/*
 * Takes a command, or a line of a message, from *in and acts on it. False if
 * more has to come first.
 */
MUST_CHECK bool smtp_serve(struct smtp *s, struct slice *in);

/* Whether the transaction, as far as it has come, passes the rule in force. */
bool smtp_transaction_stands(const struct smtp *s);

/* Logs what awaits the server's reply, if anything; `code` is 0 if none came.
 */
void smtp_record_sent(struct smtp *s, uint16_t code);
