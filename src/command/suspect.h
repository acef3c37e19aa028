/* Telling a secret from a setting, by its name and its shape. Distrusts both.
 */
#pragma once

#include "base/slice.h"

enum suspicion {
	SUSPECT_SHAPES,	   /* only what a known issuer makes */
	SUSPECT_SETTINGS,  /* also what its name gives away */
	SUSPECT_VARIABLES, /* also whatever is long and random */
};

bool suspect_pair(struct slice key, struct slice value, enum suspicion level);

struct issuer {
	struct slice prefix;
	size_t min_len;	    /* of what follows */
	const char *preset; /* or NULL */
};

/* The issuer of the token that text starts with, and its length; or NULL. */
const struct issuer *suspect_token(struct slice text, size_t *len);

struct url_login {
	struct slice scheme, password, host;
};

/* Finds the first URL in text that has a password. */
bool suspect_url(struct slice text, struct url_login *out);

/* The preset that would send it, or NULL. Any argument may be empty. */
const char *suspect_preset(struct slice key, struct slice value,
			   struct slice host);
