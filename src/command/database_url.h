/*
 * A PostgreSQL connection URL, as libpq reads them. It holds a password, and a
 * slip can put that in any part, so no error quotes it.
 */
#pragma once

#include "policy/kind_postgres.h"

#define DATABASE_URL_MAX (8 * KIB)

struct database {
	/* As given: a name, an address without brackets, or a bare label. */
	char host[HOST_NAME_LEN + 1];
	char address[HOST_NAME_LEN + 1]; /* to dial instead, or empty */
	uint16_t port;
	struct postgres_terms terms;
	bool has_other_parameters; /* which were passed over */
};

/* Sets the password, which may be absent, in a buffer of DATABASE_URL_MAX. */
MUST_CHECK int database_url_parse(struct slice url, struct database *out,
				  struct buf *password, struct err *e);

/* With no password. The parser reads it back the same. */
void database_url_write(struct buf *out, const struct database *db);
