/*
 * The gateway's side of SMTP, from the server's greeting until it has accepted
 * the rule's login. Distrusts the server, and quotes nothing of it but codes.
 */
#pragma once

#include "gateway/login.h"
#include "gateway/smtp/wire.h"

/* Zeroed at first. */
struct smtp_signin {
	/* Which reply is due. */
	enum {
		SIGNIN_GREETING,
		SIGNIN_OFFERS,
		SIGNIN_STARTTLS,
		SIGNIN_USER_PROMPT,
		SIGNIN_SECRET_PROMPT,
		SIGNIN_VERDICT,
		SIGNIN_DONE,
	} step;
	bool secure;
	struct smtp_offers offers;
};

/* Each goes on to the next step, or ends the login. */
void smtp_signin_on_secure(struct smtp_signin *s, struct login *l);
void smtp_signin_on_reply(struct smtp_signin *s, struct login *l,
			  const struct smtp_reply *reply);
