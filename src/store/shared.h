/*
 * A store in PostgreSQL, which many vaults share. Each change is announced, as
 * it commits, on one channel of NOTIFY.
 */
#pragma once

#include "store/db.h"
#include "store/store.h"

#define SHARED_CHANNEL "airlock_secrets"
#define SHARED_ORIGIN_LEN 32

/*
 * Takes a db of secrets_part, or from db_new_remote(). Its notices bear the
 * origin, which is copied.
 */
MUST_CHECK struct store *store_new_shared(struct db *db, const char *origin);

/* What has changed. With no tenant, anything may have. */
struct shared_notice {
	struct slice origin, tenant, name, id;
};

/* The four, with a line end between each two. Whatever else is "anything". */
struct shared_notice shared_notice_parse(struct slice payload);
