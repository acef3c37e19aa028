/*
 * SMTP's commands and replies (RFC 5321, section 4). Distrusts both. A refusal
 * has an HTTP status, as everywhere in the gateway; the caller picks the reply.
 */
#pragma once

#include "gateway/refusal.h"

#define SMTP_COMMAND_MAX (12 * KIB) /* RFC 4954, section 4 */
#define SMTP_REPLY_MAX (16 * KIB)   /* with all its lines */

enum smtp_verb {
	SMTP_UNKNOWN,
	SMTP_EHLO,
	SMTP_HELO,
	SMTP_STARTTLS,
	SMTP_AUTH,
	SMTP_MAIL,
	SMTP_RCPT,
	SMTP_DATA,
	SMTP_BDAT,
	SMTP_RSET,
	SMTP_NOOP,
	SMTP_QUIT,
	SMTP_VERBS,
};

/* Borrows from its line. */
struct smtp_command {
	enum smtp_verb verb;
	struct slice argument;
	/* Of MAIL and RCPT: what is in the brackets, even if it was refused. */
	struct slice address;
	/* Of MAIL. */
	uint64_t size; /* 0 if not stated */
	bool eight_bit;
};

/* What the server's answer to EHLO lists. */
struct smtp_offers {
	bool starttls, eight_bit, size;
	bool plain, login, xoauth2;
	uint64_t size_max; /* 0 if not stated */
};

struct smtp_reply {
	uint16_t code;
	struct slice lines; /* all of it, as it came */
};

const char *smtp_verb_name(enum smtp_verb verb);

/*
 * Each takes one from the start of *in. Returns 1; 0 if more has to come; or -1
 * if the stream cannot be followed any further. A line comes without its end.
 */
MUST_CHECK int smtp_take_line(struct slice *in, struct slice *line,
			      struct refusal *why);
MUST_CHECK int smtp_take_reply(struct slice *in, struct smtp_reply *out,
			       struct refusal *why);

/* Sets the verb even when it fails. An address that passes has no flaw. */
MUST_CHECK int smtp_command_parse(struct slice line, struct smtp_command *out,
				  struct refusal *why);
/* From the verb, the address and such parameters as the server takes. */
void smtp_command_write(struct buf *out, const struct smtp_command *c,
			const struct smtp_offers *offers);

struct smtp_offers smtp_offers_in(const struct smtp_reply *ehlo);

/* A reply of one line. `code` is such as "550 5.7.1". */
#define SMTP_REFUSAL_MAX 512
void smtp_refusal_write(struct buf *out, const char *code,
			const struct refusal *why);
