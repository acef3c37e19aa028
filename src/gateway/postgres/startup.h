/*
 * What a PostgreSQL client sends before it is logged in. Distrusts the guest:
 * none of it reaches the server but settings, which are written afresh.
 */
#pragma once

#include "gateway/postgres/message.h"
#include "gateway/refusal.h"

#define PG_OPENING_MAX 10000 /* the server's own limit */
#define PG_SETTINGS_MAX 64

enum pg_opening_kind {
	PG_OPENS_TLS, /* a TLS hello, with no request ahead of it */
	PG_ASKS_TLS,
	PG_ASKS_GSS,
	PG_ASKS_CANCEL,
	PG_ASKS_SESSION,
};

struct pg_opening {
	enum pg_opening_kind kind;
	uint32_t version;
	struct slice body; /* a key, or parameters */
};

/*
 * Returns 1 and takes a packet from *in, unless it is a TLS hello; 0 if it is
 * not all there; -1 if it is none of the above.
 */
MUST_CHECK int pg_take_opening(struct slice *in, struct pg_opening *out,
			       struct refusal *why);

struct pg_startup {
	/* As asked for, and perhaps empty. They borrow from the parameters. */
	struct slice user, database;
	/* Names and values, each with its NUL. None says who or where. */
	struct buf settings;
	/* The protocol's extensions that were asked for, which we lack. */
	struct buf extensions;
	uint32_t nextensions;
};

/* Whether or not it fails, *out is then for pg_startup_fini(). */
MUST_CHECK int pg_startup_parse(struct slice parameters, struct pg_startup *out,
				struct refusal *why);
void pg_startup_fini(struct pg_startup *s);

/* The StartupMessage for the server. */
void pg_put_startup(struct buf *out, const char *user, const char *database,
		    struct slice settings);
