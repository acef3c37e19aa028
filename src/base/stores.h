/*
 * Where a state folder keeps its data, as its file `stores` records. Every
 * program reads it there, so that none can use another store than the rest for
 * want of a variable. A URL may hold a password.
 */
#pragma once

#include "base/err.h"

#define STORES_FILE "stores"
#define STORES_URL_SIZE 4096
/* As a setting: in the state folder. */
#define STORES_LOCAL "local"

/* Each is empty if that is kept in the state folder. */
struct stores {
	char database[STORES_URL_SIZE];
	char blobs[STORES_URL_SIZE];
};

/* Both take the state folder's path. With no file, all is kept in it. */
MUST_CHECK int stores_read(const char *home, struct stores *out, struct err *e);
/* All or nothing, and on disk when it returns. */
MUST_CHECK int stores_write(const char *home, const struct stores *s,
			    struct err *e);
/* Wipes it. For AUTO(). */
void stores_fini(struct stores *s);
