/*
 * What is sealed in place of a value when a secret has a source, and what the
 * vault is sent to make one. It may hold secrets. Pure; distrusts its input.
 *
 * Encoded: u8 by_tenant, str8 login, be32 ttl_s, then the source.
 */
#pragma once

#include "wire/source.h"

#define RECIPE_TTL_MAX_S 86400

struct recipe {
	/* It holds only under a granted prefix, which also names the login. */
	bool by_tenant;
	struct slice login;  /* a secret's name in VAULT_LOGINS, or empty */
	uint32_t ttl_s;	     /* the longest that a value is kept; or 0 */
	struct slice source; /* encoded */
};

/* out must be wiped. */
void recipe_write(const struct recipe *r, struct buf *out);

/*
 * Both results borrow from the bytes. ERR_DENIED if a tenant names a file, a
 * command or a login.
 */
MUST_CHECK int recipe_read(struct slice bytes, struct recipe *out,
			   struct source *source, struct err *e);
