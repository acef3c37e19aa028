#include "vault/cache.h"

#include "base/mem.h"
#include "vault/prefix.h"
#include "wire/channel.h"
#include "wire/provider.h"

/* Within a call to the vault, and twice within LEASE_FETCH_MS. */
#define FETCH_MS 18000
#define FETCH_GRACE_MS 1500
#define TTL_FILE_S 10
#define TTL_LASTING_S 300 /* of another value with no expiry of its own */
#define LIFE_MIN_MS 500
#define MARGIN_MAX_MS 30000 /* for a request to arrive before the expiry */
#define RETRY_MS 1000U
#define RETRY_DOUBLINGS_MAX 3
#define CLAIM_AGAIN_MS 100
#define LINGER_MS 60000 /* of a slot with no value */

struct slot {
	LIST_ENTRY(slot) link;
	struct cache *cache;
	char tenant[VAULT_NAME_LEN + 1], name[VAULT_NAME_LEN + 1];
	char id[VAULT_UUID_LEN + 1];
	struct buf settings; /* of whoever asked last */

	struct secret *recipe;	/* as stored; all below came from it */
	struct secret *unsaved; /* the same with a newer refresh token */
	bool is_local, is_dependent, may_rotate;
	uint32_t ttl_s;	    /* the operator's, or 0 */
	uint32_t lasting_s; /* else of a value with no expiry */

	struct secret *value, *retired;
	uint64_t until_ms, renew_at_ms; /* the second may be 0 */
	unsigned failures;		/* in a row */
	struct err error;
	uint64_t retry_at_ms;

	bool wanted;
	bool is_claimed; /* no other vault will spend its refresh token */
	struct channel *provider; /* while it is being fetched */
	bool outdated;		  /* and that value is to be dropped */
	struct timer timer;	  /* that fetch's deadline, or what is next */
};

struct cache {
	struct loop *loop;
	struct safe *safe;
	struct launcher *launcher;
	struct cache_handler handler;
	LIST_HEAD(, slot) slots;
	unsigned running;
	bool winding_down;
	struct deferred advance;
	struct timer claim_again;
};

static void on_timer(struct timer *t);
static void advance(struct deferred *d);

static uint64_t now_of(const struct slot *s)
{
	return loop_now_ms(s->cache->loop);
}

static struct slot *find(const struct cache *c, const char *tenant,
			 const char *name)
{
	struct slot *s = NULL;

	LIST_FOREACH(s, &c->slots, link)
		if (strcmp(s->name, name) == 0 &&
		    strcmp(s->tenant, tenant) == 0)
			break;
	return s;
}

static struct slot *slot_new(struct cache *c, const char *tenant,
			     const struct entry *entry)
{
	struct slot *s = NEW(struct slot);

	s->cache = c;
	REQUIRE(slice_to_str(slice_str(tenant), s->tenant, sizeof(s->tenant)) &&
		slice_to_str(slice_str(entry->row->name), s->name,
			     sizeof(s->name)));
	s->settings = buf_new_wiped(VAULT_REQUEST_MAX);
	s->recipe = secret_new(secret_expose(entry->value));
	timer_init(&s->timer, c->loop, on_timer);
	LIST_INSERT_HEAD(&c->slots, s, link);
	return s;
}

static void disclaim(struct slot *s)
{
	struct store *store = s->cache->safe->store;

	if (TAKE_LEAVING(s->is_claimed, false))
		store->ops->disclaim(store, s->tenant, s->name);
}

static void slot_free(struct slot *s)
{
	disclaim(s);
	LIST_REMOVE(s, link);
	timer_stop(&s->timer);
	channel_free(s->provider);
	buf_fini(&s->settings);
	secret_free(s->recipe);
	secret_free(s->unsaved);
	secret_free(s->value);
	secret_free(s->retired);
	free(s);
}

static bool is_from(const struct slot *s, const struct entry *entry)
{
	return entry_has_source(entry) &&
	       secret_equal(s->recipe, secret_expose(entry->value));
}

static void retire(struct slot *s)
{
	if (s->value == NULL)
		return;
	secret_free(s->retired);
	s->retired = TAKE(s->value);
	s->until_ms = s->renew_at_ms = 0;
}

/* The record may now let it go to hosts that the old values never could. */
static void forget(struct slot *s)
{
	retire(s);
	secret_freep(&s->retired);
	s->failures = 0;
	s->retry_at_ms = 0;
	s->outdated = s->provider != NULL;
}

static void want(struct slot *s)
{
	s->wanted = true;
	loop_defer(s->cache->loop, &s->cache->advance, advance);
}

static void schedule(struct slot *s)
{
	uint64_t now = now_of(s), at = now + LINGER_MS;

	if (s->unsaved != NULL)
		at = s->retry_at_ms;
	else if (s->value != NULL)
		at = s->renew_at_ms != 0 ? s->renew_at_ms : s->until_ms;
	timer_start(&s->timer, at - MIN(at, now));
}

/* Ends an attempt. A value that was there before a failure stays in use. */
static void conclude(struct slot *s, const struct err *error)
{
	const struct cache_handler *h = &s->cache->handler;
	uint64_t now = now_of(s);

	if (error != NULL) {
		uint64_t left = s->until_ms - MIN(s->until_ms, now);

		s->error = *error;
		s->retry_at_ms = now + (RETRY_MS << MIN(s->failures,
							RETRY_DOUBLINGS_MAX));
		s->failures++;
		if (s->renew_at_ms != 0)
			s->renew_at_ms = MAX(s->retry_at_ms, now + left / 4);
	} else {
		s->failures = 0;
		s->retry_at_ms = 0;
	}
	schedule(s);
	loop_defer(s->cache->loop, &s->cache->advance, advance);
	h->on_fetched(h->owner, s->tenant,
		      &(struct secret_row){s->name, s->id});
	if (s->unsaved == NULL)
		disclaim(s);
}

/* Unless the record has been replaced, in which case the operator's wins. */
static int put_token(const struct slot *s, struct err *e)
{
	AUTO(entry_fini) struct entry entry = {0};
	struct safe *safe = s->cache->safe;

	if (safe_get(safe, s->tenant, s->name, &entry, e) < 0)
		return -1;
	return is_from(s, &entry) ? safe_put(safe, s->tenant, *entry.row,
					     secret_expose(s->unsaved), e)
				  : 0;
}

static int save_token(struct slot *s, struct err *e)
{
	struct safe *safe = s->cache->safe;

	if (s->unsaved == NULL)
		return 0;
	if (safe_begin(safe, STORE_QUIET, e) < 0 ||
	    safe_end(safe, put_token(s, e), e) < 0)
		return err_wrap(e, "store the new refresh token");
	secret_free(s->recipe);
	s->recipe = TAKE(s->unsaved);
	return 0;
}

static int rotate_token(struct slot *s, struct slice token, struct err *e)
{
	AUTO(buf_fini) struct buf encoded = buf_new_wiped(SOURCE_MAX);
	AUTO(buf_fini) struct buf bytes = buf_new_wiped(SECRET_LEN_MAX);
	struct recipe recipe;
	struct source source;

	if (token.len == 0 || !s->may_rotate)
		return 0;
	if (recipe_read(secret_expose(s->recipe), &recipe, &source, e) < 0)
		return -1;
	if (slice_eq(token, source.parts[SOURCE_REFRESH_TOKEN]))
		return 0;
	source.parts[SOURCE_REFRESH_TOKEN] = token;
	if (source_encode(&source, &encoded, e) < 0)
		return err_wrap(e, "the new refresh token");
	recipe.source = buf_slice(&encoded);
	recipe_write(&recipe, &bytes);
	if (bytes.bad)
		return err_set(e, ERR_LIMIT,
			       "the new refresh token is too long");
	s->unsaved = secret_new(buf_slice(&bytes));
	return save_token(s, e);
}

static int keep_value(struct slot *s, const struct provider_answer *a,
		      struct err *e)
{
	uint64_t now = now_of(s),
		 life = a->expires_ms - MIN(a->expires_ms, now);
	uint64_t usable = life - MIN(life / 10, MARGIN_MAX_MS);
	uint64_t ttl_s = s->ttl_s != 0 ? s->ttl_s : RECIPE_TTL_MAX_S;
	bool expires = a->expires_ms != 0;

	if (a->value.len == 0) {
		*e = a->error;
		return -1;
	}
	if (expires && life < LIFE_MIN_MS)
		return err_set(e, ERR_UNAVAILABLE,
			       "the value has expired already");
	if (!expires && s->ttl_s == 0)
		ttl_s = s->lasting_s;
	usable = expires ? MIN(usable, ttl_s * 1000) : ttl_s * 1000;
	if (s->value == NULL || !secret_equal(s->value, a->value)) {
		retire(s);
		s->value = secret_new(a->value);
	}
	s->until_ms = now + usable;
	/* Not sooner than a retry: a source may repeat a value to its end. */
	s->renew_at_ms = expires ? now + MAX(usable * 3 / 4, RETRY_MS) : 0;
	return 0;
}

static void end_fetch(struct slot *s, const struct err *error)
{
	channel_free(TAKE(s->provider));
	s->cache->running--;
	if (s->outdated && s->unsaved == NULL)
		error = NULL;
	s->outdated = false;
	conclude(s, error);
}

static int on_answer(void *owner, struct frame *f, struct err *e)
{
	struct slot *s = owner;
	struct provider_answer a;
	struct err why;

	if (provider_answer_read(&f->body, &a, e) < 0)
		return -1;
	if (a.value.len > SECRET_LEN_MAX)
		return err_set(e, ERR_LIMIT, "the value is too long");

	bool failed = rotate_token(s, a.refresh_token, &why) < 0 ||
		      (!s->outdated && keep_value(s, &a, &why) < 0);
	end_fetch(s, failed ? &why : NULL);
	return 0;
}

static void on_close(void *owner, const struct err *e)
{
	struct err why;

	err_fill(&why, ERR_UNAVAILABLE, PROVIDER_PROGRAM " failed: %s",
		 e != NULL ? e->text
			   : "it ended with no answer; see vault.log");
	end_fetch(owner, &why);
}

static int start_provider(struct slot *s, const struct admitted *a,
			  struct slice login, struct err *e)
{
	static const struct frame_rule rules[] = {
		{PROVIDER_ANSWER, false, on_answer}};
	static const struct channel_ops ops = {
		.rules = rules,
		.nrules = ARRAY_LEN(rules),
		.max_body = PROVIDER_ANSWER_MAX,
		.max_queue = PROVIDER_REQUEST_MAX + KIB,
		.wipe = true,
		.on_close = on_close,
	};
	AUTO(buf_fini) struct buf body = buf_new_wiped(PROVIDER_REQUEST_MAX);
	struct provider_request request = {a->recipe.source, login,
					   buf_slice(&s->settings), FETCH_MS};
	struct cache *c = s->cache;

	provider_request_write(&request, &body);
	if (body.bad)
		return err_set(e, ERR_LIMIT, "the settings are too long");

	int fd = launcher_start(c->launcher, e);
	if (fd < 0)
		return -1;
	s->wanted = false;
	s->provider = channel_new(c->loop, fd, &ops, s);
	c->running++;
	channel_send(s->provider, PROVIDER_REQUEST, buf_slice(&body));
	loop_refresh(c->loop);
	timer_start(&s->timer, FETCH_MS + FETCH_GRACE_MS);
	return 0;
}

/* A login may have a source too. The slot stays wanted until that is read. */
static int start_with_login(struct slot *s, const struct admitted *a,
			    struct err *e)
{
	AUTO(entry_fini) struct entry login = {0};
	struct cache *c = s->cache;

	if (prefix_login(c->safe, a, &login, e) < 0)
		return -1;
	if (!entry_has_source(&login))
		return start_provider(s, a, secret_expose(login.value), e);

	/* First, or slots with different settings would retry it for ever. */
	struct yield y = cache_peek(c, VAULT_LOGINS, &login);
	if (y.until_ms == 0) {
		cache_want(c, VAULT_LOGINS, &login, buf_slice(&s->settings),
			   false);
		return 0;
	}
	if (y.value.len > 0)
		return start_provider(s, a, y.value, e);
	return err_set(
		e, ERR_UNAVAILABLE,
		"its login could not be fetched; see airlock secret check %s --logins",
		a->login);
}

/* It stays wanted: only a record that is read under the claim has the last
 * token. */
static int claim(struct slot *s, struct err *e)
{
	struct store *store = s->cache->safe->store;
	int won = store->ops->claim(store, s->tenant, s->name, e);

	if (won < 0)
		return -1;
	s->is_claimed = won;
	if (won)
		want(s);
	else
		timer_start(&s->cache->claim_again, CLAIM_AGAIN_MS);
	return 0;
}

/* Reads the record again, for it may have changed since it was asked for. */
static int start_fetch(struct slot *s, struct err *e)
{
	AUTO(entry_fini) struct entry entry = {0};
	struct safe *safe = s->cache->safe;
	struct admitted a;

	if (save_token(s, e) < 0 ||
	    safe_get(safe, s->tenant, s->name, &entry, e) < 0)
		return -1;
	if (!entry_has_source(&entry))
		return err_set(e, ERR_NOT_FOUND, "it no longer has a source");
	if (!is_from(s, &entry)) {
		forget(s);
		secret_free(s->recipe);
		s->recipe = secret_new(secret_expose(entry.value));
	}
	if (prefix_admit(safe, s->tenant, secret_expose(s->recipe), &a, e) < 0)
		return -1;
	s->is_local = source_is_local(&a.source);
	s->is_dependent = a.recipe.by_tenant || a.login[0] != '\0';
	s->may_rotate = a.source.parts[SOURCE_REFRESH_TOKEN].len > 0;
	s->ttl_s = a.recipe.ttl_s;
	s->lasting_s =
		a.source.kind == SOURCE_FILE ? TTL_FILE_S : TTL_LASTING_S;
	if (s->may_rotate && !s->is_claimed)
		return claim(s, e);
	return a.login[0] != '\0' ? start_with_login(s, &a, e)
				  : start_provider(s, &a, S(""), e);
}

/* Half of the providers are kept for tenants that have none under way. */
static bool has_turn(const struct slot *s)
{
	const struct slot *other = NULL;

	if (s->cache->running < LAUNCHER_AT_ONCE / 2)
		return true;
	LIST_FOREACH(other, &s->cache->slots, link)
		if (other->provider != NULL &&
		    strcmp(other->tenant, s->tenant) == 0)
			return false;
	return true;
}

static void advance(struct deferred *d)
{
	struct cache *c = CONTAINER_OF(d, struct cache, advance);
	struct slot *s = NULL;
	struct err why;

	LIST_FOREACH(s, &c->slots, link) {
		if (c->winding_down || c->running == LAUNCHER_AT_ONCE)
			return;
		if (s->wanted && s->provider == NULL && has_turn(s) &&
		    start_fetch(s, &why) < 0) {
			s->wanted = false;
			conclude(s, &why);
		}
	}
}

static void on_claim_again(struct timer *t)
{
	advance(&CONTAINER_OF(t, struct cache, claim_again)->advance);
}

static void on_timer(struct timer *t)
{
	struct slot *s = CONTAINER_OF(t, struct slot, timer);
	const struct cache_handler *h = &s->cache->handler;
	struct err why;

	if (s->provider != NULL) {
		err_fill(&why, ERR_TIMEOUT, PROVIDER_PROGRAM " did not answer");
		end_fetch(s, &why);
		return;
	}
	if (s->value == NULL && s->unsaved == NULL && !s->wanted) {
		slot_free(s);
		return;
	}
	if (save_token(s, &why) < 0) {
		conclude(s, &why);
		return;
	}
	if (!s->wanted)
		disclaim(s);
	if (s->renew_at_ms == 0)
		retire(s);
	else if (h->is_used(h->owner, s->tenant,
			    &(struct secret_row){s->name, s->id}))
		want(s);
	s->renew_at_ms = s->wanted && now_of(s) < s->until_ms ? s->until_ms : 0;
	schedule(s);
}

struct cache *cache_new(struct loop *loop, struct safe *safe,
			struct launcher *launcher, struct cache_handler handler)
{
	struct cache *c = NEW(struct cache);

	*c = (struct cache){loop, safe, launcher, handler};
	timer_init(&c->claim_again, loop, on_claim_again);
	return c;
}

void cache_free(struct cache *c)
{
	for (struct slot *s = LIST_FIRST(&c->slots), *next = NULL; s != NULL;
	     s = next) {
		next = LIST_NEXT(s, link);
		slot_free(s);
	}
	deferred_cancel(&c->advance);
	timer_stop(&c->claim_again);
	free(c);
}

struct yield cache_peek(const struct cache *c, const char *tenant,
			const struct entry *entry)
{
	const struct slot *s = find(c, tenant, entry->row->name);
	uint64_t now = loop_now_ms(c->loop);

	if (s == NULL || !is_from(s, entry))
		return (struct yield){0};

	struct yield y = {.is_local = s->is_local};
	if (s->retired != NULL)
		y.retired = secret_expose(s->retired);
	if (s->failures > 0)
		y.error = &s->error;
	if (s->value != NULL && now < s->until_ms) {
		y.value = secret_expose(s->value);
		y.until_ms = s->until_ms;
	} else if (now < s->retry_at_ms) {
		y.until_ms = s->retry_at_ms;
	}
	return y;
}

bool cache_want(struct cache *c, const char *tenant, const struct entry *entry,
		struct slice settings, bool afresh)
{
	struct slot *s = find(c, tenant, entry->row->name);

	if (s == NULL)
		s = slot_new(c, tenant, entry);
	else if (!is_from(s, entry))
		forget(s);
	REQUIRE(slice_to_str(slice_str(entry->row->id), s->id, sizeof(s->id)));
	/* What failed by one way out may work by another. */
	if (afresh || !slice_eq(settings, buf_slice(&s->settings)))
		s->retry_at_ms = 0;
	if (!afresh && cache_peek(c, tenant, entry).until_ms != 0)
		return false;
	buf_clear(&s->settings);
	buf_put(&s->settings, settings);
	if (!s->wanted && (s->provider == NULL || s->outdated))
		want(s);
	return true;
}

void cache_forget(struct cache *c, const char *tenant, const char *name)
{
	struct slot *s = find(c, tenant, name);

	if (s == NULL)
		return;
	if (s->provider != NULL || s->unsaved != NULL || s->wanted)
		forget(s);
	else
		slot_free(s);
}

void cache_forget_dependents(struct cache *c)
{
	struct slot *s = NULL;

	LIST_FOREACH(s, &c->slots, link)
		if (s->is_dependent)
			forget(s);
}

void cache_forget_all(struct cache *c)
{
	struct slot *s = NULL;

	LIST_FOREACH(s, &c->slots, link)
		forget(s);
}

bool cache_is_busy(const struct cache *c)
{
	const struct slot *s = NULL;

	LIST_FOREACH(s, &c->slots, link)
		if ((s->provider != NULL && s->may_rotate) ||
		    (s->unsaved != NULL && !c->winding_down))
			return true;
	return false;
}

void cache_wind_down(struct cache *c)
{
	c->winding_down = true;
}
