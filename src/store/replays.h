/*
 * What was answered to each Idempotency-Key. Call these inside a transaction.
 */
#pragma once

#include "store/db.h"

struct replay_row {
	const char *scope; /* a hash of the tenant, the method, the path and the
			      key */
	const char *request; /* a hash of the body */
	int64_t status;	     /* 0 until the first request has its answer */
	const char *answer;  /* JSON */
	int64_t expires_at;
};

/*
 * Fills in the row of out->scope. Leaves out->request NULL if none is current.
 */
MUST_CHECK int replay_row_get(struct db *db, int64_t now, struct arena *a,
			      struct replay_row *out, struct err *e);
MUST_CHECK int replay_row_put(struct db *db, const struct replay_row *row,
			      struct err *e);
MUST_CHECK int replay_row_tidy(struct db *db, int64_t now, struct err *e);
