#include "server/e2b/header_values.h"

#include <inttypes.h>

#include "base/mem.h"
#include "crypto/secret.h"
#include "policy/policy.h"
#include "sandbox/vault.h"
#include "server/admin/quota.h"
#include "server/log.h"

#define HOLD_MS 600000 /* far longer than a request takes */
#define SWEEP_MS 5000

struct header_value {
	struct slice fields; /* of VAULT_SET */
	struct header_value *next;
};

const char *e2b_secret_name(struct call *c, struct slice name)
{
	char *lower = arena_str(&c->arena, name);

	for (size_t i = 0; i < name.len; i++)
		lower[i] = (char)ascii_lower(name.ptr[i]);
	return lower;
}

static char *name_of(const struct value_set *set, int64_t index)
{
	return xasprintf("%s.%" PRId64, set->id, index);
}

static struct vault_access access_for(const struct server *s,
				      const char *tenant)
{
	return (struct vault_access){s->settings->home.path,
				     s->settings->master_key_file, tenant};
}

int header_values_add(struct call *c, struct header_values *v, const char *host,
		      struct slice value, const char **name)
{
	AUTO(buf_fini) struct buf fields = buf_new_wiped(VAULT_REQUEST_MAX);
	struct header_value *added = arena_alloc(&c->arena, 1, sizeof(*added));

	if (v->set.count == POLICY_SECRETS_MAX || value.len > SECRET_LEN_MAX)
		return call_fail(
			c, API_INVALID,
			"network.rules may have %d values, of %zu bytes each",
			POLICY_SECRETS_MAX, (size_t)SECRET_LEN_MAX);
	if (v->set.id == NULL) {
		char *id = arena_alloc(&c->arena, 1, ID_SIZE);

		id_new(HEADER_VALUE_PREFIX, id);
		v->set = (struct value_set){id, c->principal.tenant};
	}

	AUTO(freep) char *own = name_of(&v->set, v->set.count++);
	*name = arena_str(&c->arena, slice_str(own));
	buf_str8(&fields, slice_str(own));
	buf_str8(&fields, S("")); /* any id */
	buf_str32(&fields, value);
	if (host[0] == '*' || !vault_put_host(&fields, slice_str(host)))
		return call_fail(
			c, API_INVALID,
			"network.rules: %.300s must be one exact name, with no port",
			host);
	*added = (struct header_value){
		arena_copy(&c->arena, buf_slice(&fields)), v->first};
	v->first = added;
	return 0;
}

int header_values_announce(struct call *c, struct header_values *v)
{
	if (v->first == NULL)
		return 0;
	v->set.held_until = now_ms() + HOLD_MS;
	if (quota_of_objects(c, QUOTA_SECRETS, &v->quota) < 0)
		return -1;
	return value_set_put(c->db, &v->set, &c->error);
}

int header_values_store(struct call *c, const struct header_values *v)
{
	struct vault_access access = access_for(c->server, v->set.tenant);

	for (const struct header_value *h = v->first; h != NULL; h = h->next) {
		AUTO(buf_fini)
		struct buf fields = buf_new_wiped(VAULT_REQUEST_MAX);

		buf_be32(&fields, (uint32_t)v->quota);
		buf_put(&fields, h->fields);
		if (vault_wait(&access, VAULT_CREATE, buf_slice(&fields), NULL,
			       &c->error) == 0)
			continue;
		if (c->error.code == ERR_LIMIT)
			quota_refuse(c, QUOTA_SECRETS, v->quota);
		return -1;
	}
	return 0;
}

int header_values_release(struct call *c, struct header_values *v)
{
	v->set.held_until = 0;
	return v->first != NULL ? value_set_put(c->db, &v->set, &c->error) : 0;
}

static struct sweeper {
	struct server *server;
	struct timer timer;
	struct job job;
	struct arena arena;
	struct value_set *unused;
} sweeper;

static int find_unused(struct db *db, UNUSED void *arg, struct err *e)
{
	return value_set_unused(db, now_ms(), &sweeper.arena, &sweeper.unused,
				e);
}

static int forget(struct db *db, void *set, struct err *e)
{
	return value_set_delete(db, ((struct value_set *)set)->id, e);
}

static int remove_set(struct value_set *set, struct err *e)
{
	struct vault_access access = access_for(sweeper.server, set->tenant);

	for (int64_t i = 0; i < set->count; i++) {
		AUTO(buf_fini) struct buf fields = buf_new(KIB);
		AUTO(freep) char *name = name_of(set, i);

		buf_str8(&fields, slice_str(name));
		if (vault_wait(&access, VAULT_REMOVE, buf_slice(&fields), NULL,
			       e) < 0 &&
		    e->code != ERR_NOT_FOUND)
			return -1;
	}
	return server_transact(sweeper.server, true, forget, set, e);
}

static void sweep(UNUSED struct job *j)
{
	struct err e;
	int result =
		server_transact(sweeper.server, false, find_unused, NULL, &e);

	for (; result == 0 && sweeper.unused != NULL;
	     sweeper.unused = sweeper.unused->next)
		result = remove_set(sweeper.unused, &e);
	if (result < 0)
		server_log_error("header_values_sweep_failed", &e);
	arena_fini(&sweeper.arena);
}

static void on_swept(UNUSED struct job *j)
{
	timer_start(&sweeper.timer, SWEEP_MS);
}

static void on_due(UNUSED struct timer *t)
{
	sweeper.job = (struct job){sweep, on_swept};
	if (!sweeper.server->draining)
		workers_submit(sweeper.server->workers, &sweeper.job);
}

static int start(struct server *s, UNUSED struct err *e)
{
	sweeper.server = s;
	timer_init(&sweeper.timer, s->loop, on_due);
	timer_start(&sweeper.timer, SWEEP_MS);
	return 0;
}

static void stop(UNUSED struct server *s)
{
	timer_stop(&sweeper.timer);
}

const struct part header_values_part = {.start = start, .stop = stop};
