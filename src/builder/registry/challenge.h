/* What a registry's WWW-Authenticate field asks for. Distrusts the field. */
#pragma once

#include "base/slice.h"

struct challenge {
	enum {
		CHALLENGE_NONE,
		CHALLENGE_BASIC,
		CHALLENGE_BEARER,
	} scheme;
	/* For Bearer: where tokens are had, and what to ask for; or empty. */
	char realm[1024], service[256];
};

/*
 * Reads one field's challenges (RFC 9110, section 11.6.1) into *c, which is
 * zeroed before the first. Bearer wins over Basic; the rest are skipped.
 */
void challenge_read(struct slice field, struct challenge *c);
