#include "server/pool.h"

#include <pthread.h>
#include <stdio.h>

#include "base/mem.h"
#include "server/launch.h"
#include "server/log.h"
#include "server/placement.h"
#include "server/sandboxes.h"
#include "wire/vault.h"

#define POOL_SIZE_MAX 256
#define TICK_MS 1000
#define CLAIM_MS 30000 /* by then, its create has failed */
#define REFILL_MS 200  /* leaves the processors to the one just taken */
#define BACKOFF_MS_MAX 60000

enum slot_state {
	SLOT_PREPARING,
	SLOT_READY,
	SLOT_CLAIMED,
	SLOT_BINDING,
	SLOT_BOUND, /* kept only to reap its keeper */
	SLOT_UNWANTED,
};

struct slot {
	LIST_ENTRY(slot) link;
	struct pool *pool;
	enum slot_state state;
	struct sandbox_row row; /* its shape, under an id that is never shown */
	struct arena arena;
	char runtime[32];	/* the one in use */
	char claimant[ID_SIZE]; /* or "" */
	int64_t claimed_at;

	struct job job;
	struct resident_launch launch;
	struct err error;
	bool failed;
	struct resident_watch *watch;
	struct resident_call *binding;
};

struct pool {
	struct pools *all;
	char tenant[VAULT_NAME_LEN + 1];
	const char *template;
	uint64_t size;
	int64_t backoff_ms, quiet_until;
};

struct pools {
	struct server *server;
	struct pool *items;
	size_t count;
	struct arena arena;
	struct timer tick;

	/* Only the loop adds and removes slots. */
	pthread_mutex_t lock; /* for the list, and each state and claim */
	LIST_HEAD(, slot) slots;
};

static struct resident keeper_of(const struct slot *s)
{
	const struct server *server = s->pool->all->server;

	return (struct resident){server->loop, server->settings->home.fd,
				 sandboxes_folder_id(s->row.id)};
}

static void set_state(struct slot *s, enum slot_state state)
{
	pthread_mutex_lock(&s->pool->all->lock);
	s->state = state;
	pthread_mutex_unlock(&s->pool->all->lock);
}

static void slot_free(struct slot *s)
{
	pthread_mutex_lock(&s->pool->all->lock);
	LIST_REMOVE(s, link);
	pthread_mutex_unlock(&s->pool->all->lock);
	resident_call_free(s->binding);
	resident_watch_free(s->watch);
	arena_fini(&s->arena);
	free(s);
}

static void report(const struct pool *p, const char *level, const char *event,
		   const struct err *e)
{
	server_log(level, event,
		   json_pack("{ss ss so*}", "tenant", p->tenant, "template",
			     p->template, "error",
			     e != NULL ? json_text(e->text) : NULL));
}

static void back_off(struct pool *p, const struct err *e)
{
	report(p, "warning", "pool_not_filled", e);
	p->backoff_ms = MIN(2 * p->backoff_ms + TICK_MS, BACKOFF_MS_MAX);
	p->quiet_until = now_ms() + p->backoff_ms;
}

static void on_prepared(void *owner, const struct resident_status *status)
{
	struct slot *s = owner;

	if (s->watch == NULL || s->runtime[0] != '\0' || !status->prepared)
		return;
	snprintf(s->runtime, sizeof(s->runtime), "%s", status->runtime);
	set_state(s, SLOT_READY);
	s->pool->backoff_ms = 0;
	report(s->pool, "info", "pool_added", NULL);
	timer_start(&s->pool->all->tick, 0);
}

/* One that was claimed and never bound is started afresh by its round. */
static void on_end(void *owner, const struct resident_status *status)
{
	struct slot *s = owner;
	struct server *server = s->pool->all->server;
	char claimant[ID_SIZE];

	pthread_mutex_lock(&s->pool->all->lock);
	enum slot_state was = s->state;
	s->state = SLOT_UNWANTED;
	memcpy(claimant, s->claimant, sizeof(claimant));
	pthread_mutex_unlock(&s->pool->all->lock);

	if (was <= SLOT_READY)
		back_off(s->pool, &status->cause);
	slot_free(s);
	if (was != SLOT_BOUND && claimant[0] != '\0')
		sandboxes_review(server, claimant);
}

/* On a worker. */
static void start_keeper(struct job *j)
{
	struct slot *s = CONTAINER_OF(j, struct slot, job);
	const struct server *server = s->pool->all->server;
	AUTO(spec_fini) struct spec spec = {0};

	spec_init(&spec);
	s->failed =
		placement_usual(server, &s->row, &s->arena, &s->error) < 0 ||
		launch_describe(server, &s->row, &(struct launch_source){0},
				&spec, &s->error) < 0;
	if (s->failed)
		return;
	spec.pooled = true;
	s->failed = resident_start(server->settings->home.fd, &spec, &s->launch,
				   &s->error) < 0;
}

static void on_keeper_started(struct job *j)
{
	static const struct resident_watch_ops ops = {.on_end = on_end,
						      .on_change = on_prepared};
	struct slot *s = CONTAINER_OF(j, struct slot, job);
	const struct resident keeper = keeper_of(s);

	if (s->failed) {
		back_off(s->pool, &s->error);
		slot_free(s);
		return;
	}
	s->watch = resident_watch(&keeper, &s->launch, &ops, s);
}

/* With the lock held. */
static void add_slot(struct pool *p)
{
	struct slot *s = NEW(struct slot);
	char *id = arena_alloc(&s->arena, 1, ID_SIZE);

	id_new("sbx_", id);
	s->pool = p;
	s->row = (struct sandbox_row){
		.id = id, .tenant = p->tenant, .template = p->template};
	s->job = (struct job){start_keeper, on_keeper_started};
	LIST_INSERT_HEAD(&p->all->slots, s, link);
	workers_submit(p->all->server->workers, &s->job);
}

/* With the lock held. A pool prepares one at a time. */
static void tend(struct pool *p, int64_t now)
{
	uint64_t ready = 0, preparing = 0;
	struct slot *s;

	LIST_FOREACH(s, &p->all->slots, link) {
		if (s->pool != p)
			continue;
		if (s->state == SLOT_CLAIMED && now - s->claimed_at > CLAIM_MS)
			s->state = SLOT_UNWANTED;
		if (s->state == SLOT_UNWANTED)
			resident_stop(s->watch);
		ready += s->state == SLOT_READY;
		preparing += s->state == SLOT_PREPARING;
	}
	if (ready < p->size && preparing == 0 && now >= p->quiet_until)
		add_slot(p);
}

static void on_tick(struct timer *t)
{
	struct pools *all = CONTAINER_OF(t, struct pools, tick);

	if (all->server->draining)
		return;
	pthread_mutex_lock(&all->lock);
	for (size_t i = 0; i < all->count; i++)
		tend(&all->items[i], now_ms());
	pthread_mutex_unlock(&all->lock);
	timer_start(t, TICK_MS);
}

static bool same(const char *a, const char *b)
{
	return slice_eq(slice_str(a), slice_str(b));
}

static bool is_usual(int64_t asked, uint64_t unit, uint64_t usual)
{
	return asked == 0 || (uint64_t)asked * unit == usual;
}

static bool has_usual_shape(const struct settings *set,
			    const struct sandbox_row *row)
{
	return row->origin == NULL && row->volumes == NULL &&
	       is_usual(row->vcpu, 1000, set->cpus_milli) &&
	       is_usual(row->memory_mib, MIB, set->memory_bytes) &&
	       is_usual(row->disk_mib, MIB, set->disk_bytes);
}

/* With the lock held. Gives up any whose template's name has moved on. */
static struct slot *find_fitting(struct pools *all,
				 const struct sandbox_row *row)
{
	struct slot *s;

	LIST_FOREACH(s, &all->slots, link) {
		if (s->state != SLOT_READY ||
		    !same(s->row.tenant, row->tenant) ||
		    !same(s->row.template_tenant, row->template_tenant))
			continue;
		if (same(s->row.template_digest, row->template_digest)) {
			if (same(row->runtime, s->row.runtime) ||
			    same(row->runtime, s->runtime))
				return s;
		} else if (same(s->row.template_source, row->template_source)) {
			s->state = SLOT_UNWANTED;
		}
	}
	return NULL;
}

void pool_claim(const struct server *server, struct sandbox_row *row,
		struct arena *a)
{
	struct pools *all = server->pools;

	if (all == NULL || !has_usual_shape(server->settings, row))
		return;
	pthread_mutex_lock(&all->lock);
	struct slot *s = find_fitting(all, row);
	if (s != NULL) {
		/* Its time, so that ids keep their order; then the folder. */
		int head = (int)strlen(row->id) - (SANDBOX_ID_LEN + 1);

		snprintf(s->claimant, sizeof(s->claimant), "%.*s%s", head,
			 row->id, s->row.id + head);
		s->state = SLOT_CLAIMED;
		s->claimed_at = now_ms();
		row->id = arena_str(a, slice_str(s->claimant));
	}
	pthread_mutex_unlock(&all->lock);
}

/* With the lock held. */
static struct slot *find_claimed(struct pools *all, const char *id)
{
	struct slot *s;

	LIST_FOREACH(s, &all->slots, link)
		if (s->state != SLOT_BOUND && strcmp(s->claimant, id) == 0)
			return s;
	return NULL;
}

bool pool_holds(const struct server *server, const char *id)
{
	struct pools *all = server->pools;

	if (all == NULL)
		return false;
	pthread_mutex_lock(&all->lock);
	bool holds = find_claimed(all, id) != NULL;
	pthread_mutex_unlock(&all->lock);
	return holds;
}

static void on_bound(void *owner, const struct err *e)
{
	struct slot *s = owner;

	set_state(s, e == NULL ? SLOT_BOUND : SLOT_UNWANTED);
	resident_call_free(TAKE(s->binding));
	timer_start(&s->pool->all->tick, REFILL_MS);
	if (e == NULL)
		sandboxes_review(s->pool->all->server, s->claimant);
	else
		resident_stop(s->watch);
}

void pool_bind(struct server *server, const struct sandbox_row *row,
	       const char *term)
{
	AUTO(spec_fini) struct spec spec = {0};
	struct err e;

	pthread_mutex_lock(&server->pools->lock);
	struct slot *s = find_claimed(server->pools, row->id);
	bool is_due = s != NULL && s->state == SLOT_CLAIMED;
	if (is_due)
		s->state = SLOT_BINDING;
	pthread_mutex_unlock(&server->pools->lock);
	if (!is_due)
		return;

	const struct resident keeper = keeper_of(s);
	spec_init(&spec);
	if (launch_describe(server, row, &(struct launch_source){.term = term},
			    &spec, &e) < 0)
		on_bound(s, &e);
	else
		s->binding = resident_bind(&keeper, &spec, on_bound, s);
}

/* TEMPLATE=COUNT[:TENANT] */
static int pool_parse(struct pool *p, const char *text, struct err *e)
{
	struct slice tenant = slice_str(text);
	struct slice template = slice_cut(&tenant, '=');
	bool has_tenant = slice_has(tenant, ':');

	if (template.len == 0 ||
	    !slice_to_u64(slice_cut(&tenant, ':'), POOL_SIZE_MAX, &p->size))
		return err_set(
			e, ERR_INVALID,
			"\"%s\" is not TEMPLATE=COUNT or TEMPLATE=COUNT:TENANT, with a count of at most %d",
			text, POOL_SIZE_MAX);
	p->template = arena_str(&p->all->arena, template);
	return vault_name_parse(has_tenant ? tenant : S(VAULT_TENANT_DEFAULT),
				"tenant", p->tenant, e);
}

static void stop(struct server *server)
{
	struct pools *all = TAKE(server->pools);

	if (all == NULL)
		return;
	while (!LIST_EMPTY(&all->slots))
		slot_free(LIST_FIRST(&all->slots));
	timer_stop(&all->tick);
	pthread_mutex_destroy(&all->lock);
	arena_fini(&all->arena);
	free(all);
}

static int start(struct server *server, struct err *e)
{
	const struct strings *given = &server->settings->warm_pool;

	if (given->n == 0)
		return 0;

	struct pools *all = server->pools = NEW(struct pools);
	all->server = server;
	all->count = given->n;
	all->items = arena_alloc(&all->arena, all->count, sizeof(*all->items));
	pthread_mutex_init(&all->lock, NULL);
	timer_init(&all->tick, server->loop, on_tick);
	for (size_t i = 0; i < all->count; i++) {
		all->items[i].all = all;
		if (pool_parse(&all->items[i], given->items[i], e) < 0) {
			stop(server);
			return err_wrap(e, "--warm-pool");
		}
	}
	timer_start(&all->tick, 0);
	return 0;
}

const struct part pool_part = {.start = start, .stop = stop};
