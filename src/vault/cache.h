/*
 * The values of secrets that have a source. Each is fetched by one provider at
 * a time, whoever asks; kept for a bounded time, and only in memory; and
 * renewed ahead of its expiry while it is in use. Distrusts the provider.
 *
 * It decides nothing about who may have a value: whoever hears of a change
 * judges afresh, by the policy and the record that it has then.
 */
#pragma once

#include "vault/launcher.h"
#include "vault/safe.h"

struct cache;

/* Called from the loop. Of the row, only the name and the id are set. */
struct cache_handler {
	/* A fetch has ended, one way or another. */
	void (*on_fetched)(void *owner, const char *tenant,
			   const struct secret_row *row);
	bool (*is_used)(void *owner, const char *tenant,
			const struct secret_row *row);
	void *owner;
};

/* The safe and the launcher must outlive it. */
MUST_CHECK struct cache *cache_new(struct loop *loop, struct safe *safe,
				   struct launcher *launcher,
				   struct cache_handler handler);
void cache_free(struct cache *c);

/* What is known of a source. Valid until the next call that changes it. */
struct yield {
	struct slice value;	 /* empty if there is none to use */
	struct slice retired;	 /* the one before, or empty */
	const struct err *error; /* of the last fetch, if that failed */
	/* Of the value, or else of the error. 0 once it is time to ask. */
	uint64_t until_ms;
	bool is_local; /* its errors tell of the host's files */
};

struct yield cache_peek(const struct cache *c, const char *tenant,
			const struct entry *entry);

/*
 * Has it fetched, by the way out that the encoded settings give. False if there
 * is no need, as a value or a recent failure is known; otherwise on_fetched()
 * follows.
 */
bool cache_want(struct cache *c, const char *tenant, const struct entry *entry,
		struct slice settings, bool afresh);

/*
 * Drops what is known of a secret, and the value that a fetch under way will
 * bring. The second does so for all that depend on a login or a prefix.
 */
void cache_forget(struct cache *c, const char *tenant, const char *name);
void cache_forget_dependents(struct cache *c);
void cache_forget_all(struct cache *c);

/* Whether leaving now could lose a refresh token. */
bool cache_is_busy(const struct cache *c);
/* Before leaving: starts no more fetches, and gives up on a failing store. */
void cache_wind_down(struct cache *c);
