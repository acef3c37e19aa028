/*
 * Sessions, which let the holder of a token reach one thing in a sandbox, and
 * the ports that a tenant has opened or closed. What a session runs is the
 * keeper's to know, and is never stored. Call these inside a transaction.
 * Whatever is read lives in the arena.
 */
#pragma once

#include "store/db.h"

/* Stored as these numbers. */
enum session_kind {
	SESSION_PROCESS,
	SESSION_TERMINAL,
	SESSION_FILE_WATCH,
	SESSION_PORT,
	SESSION_PROTOCOL,
	SESSION_KINDS,
};

/* Texts are NULL, and numbers 0, when unset. */
struct session_row {
	int64_t serial; /* rises with each session */
	const char *id, *sandbox_id;
	enum session_kind kind;
	bool revoked;
	int64_t attachments; /* a command's are counted by the keeper */
	const char *token_hash;
	int64_t token_expires_at, created_at, updated_at;

	int64_t port;
	const char *protocol, *path, *user;
	bool recursive;
	struct session_row *next; /* in a list */
};

MUST_CHECK int session_row_insert(struct db *db, const struct session_row *row,
				  struct err *e);
/* Writes all that can change. */
MUST_CHECK int session_row_update(struct db *db, const struct session_row *row,
				  struct err *e);
/* Of any sandbox. *out is NULL if there is none. */
MUST_CHECK int session_row_get(struct db *db, const char *id, struct arena *a,
			       struct session_row **out, struct err *e);
MUST_CHECK int session_row_of_token(struct db *db, const char *token_hash,
				    struct arena *a, struct session_row **out,
				    struct err *e);

struct session_filter {
	const char *sandbox_id;
	int kind; /* or -1 for all */
	int64_t below_serial;
	size_t most;
};

/* The newest first. */
MUST_CHECK int session_row_list(struct db *db, const struct session_filter *f,
				struct arena *a, struct session_row **out,
				struct err *e);
/* Drops those whose last token expired before that time. */
MUST_CHECK int session_row_expire(struct db *db, int64_t before, struct err *e);

MUST_CHECK int session_row_delete(struct db *db, const char *id, struct err *e);

struct session_count {
	int64_t all;
	int64_t inviting; /* watches and ports whose token is good now */
};

MUST_CHECK int session_row_count(struct db *db, const char *sandbox_id,
				 int64_t now, struct session_count *out,
				 struct err *e);
/* Those that are not inviting, but for so many of the newest. */
MUST_CHECK int session_row_list_old(struct db *db, const char *sandbox_id,
				    int64_t now, size_t spared, struct arena *a,
				    struct db_row **ids, struct err *e);

struct exposure_row {
	int64_t port;
	bool open, public;
	int64_t created_at, updated_at;
	struct exposure_row *next; /* in a list */
};

/* One that exists keeps its created_at. */
MUST_CHECK int exposure_row_put(struct db *db, const char *sandbox_id,
				const struct exposure_row *row, struct err *e);
/* That of one port, or for 0 all, in order. */
MUST_CHECK int exposure_row_list(struct db *db, const char *sandbox_id,
				 int64_t port, struct arena *a,
				 struct exposure_row **out, struct err *e);
