#include "learn/usage.h"

#include <ctype.h>
#include <search.h>
#include <stdlib.h>

#include "policy/derive.h"

#define USES_MAX 20000
#define NODES_MAX 500000
#define METHOD_LEN 32

int usage_compare_endpoints(const struct endpoint *a, const struct endpoint *b)
{
	int order = strcmp(a->host.text, b->host.text);

	return order != 0 ? order : a->port - b->port;
}

static int compare_uses(const void *left, const void *right)
{
	const struct use *a = left, *b = right;
	int order = usage_compare_endpoints(&a->to, &b->to);

	if (order != 0)
		return order;
	if (a->kind != b->kind)
		return a->kind < b->kind ? -1 : 1;
	if (a->method != b->method)
		return a->method < b->method ? -1 : 1;
	if (a->floor.len != b->floor.len)
		return a->floor.len < b->floor.len ? -1 : 1;
	return a->floor.len > 0
		       ? memcmp(a->floor.ptr, b->floor.ptr, a->floor.len)
		       : 0;
}

/* NULL if there is no room for another. */
static struct use *find_use(struct usage *u, const struct use *key)
{
	struct use *const *found = tfind(key, &u->index, compare_uses);

	if (found != NULL)
		return *found;
	if (u->nuses == USES_MAX)
		return NULL;

	struct use *use = arena_alloc(&u->arena, 1, sizeof(*use));

	*use = *key;
	use->floor = arena_copy(&u->arena, key->floor);
	use->next = u->uses;
	u->uses = use;
	u->nuses++;
	REQUIRE(tsearch(use, &u->index, compare_uses) != NULL);
	return use;
}

/* False for one that a policy cannot name. */
static bool find_method(struct usage *u, struct slice name, unsigned *out)
{
	for (*out = 0; *out < u->nmethods; ++*out)
		if (slice_eq(name, slice_str(u->methods[*out])))
			return true;
	for (size_t i = 0; i < name.len; i++)
		if (!isupper(name.ptr[i]) && name.ptr[i] != '-')
			return false;
	if (name.len == 0 || name.len > METHOD_LEN ||
	    slice_eq(name, S("CONNECT")) || slice_eq(name, S("ALL")) ||
	    slice_eq(name, S("ANY")) || u->nmethods == USAGE_METHODS_MAX)
		return false;
	u->methods[u->nmethods++] = arena_str(&u->arena, name);
	return true;
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void usage_put_methods(const struct usage *u, uint32_t set, struct buf *out)
{
	const char *names[USAGE_METHODS_MAX];
	size_t n = 0;

	for (size_t i = 0; i < u->nmethods; i++)
		if (set & 1U << i)
			names[n++] = u->methods[i];
	qsort(names, n, sizeof(*names), compare_texts);
	buf_u8(out, '[');
	for (size_t i = 0; i < n; i++)
		buf_printf(out, "%s\"%s\"", i > 0 ? ", " : "", names[i]);
	buf_u8(out, ']');
}

/* Stand-ins */

static bool lists(struct slice list, struct slice name)
{
	while (list.len > 0)
		if (slice_eq(slice_cut(&list, ','), name))
			return true;
	return false;
}

/* Whether that secret went with the request, or another in that very place. */
static bool is_served(const struct carriage *c, const struct audit_record *r,
		      const struct decision *d)
{
	for (size_t i = 0; i < d->nbindings; i++) {
		const struct binding *b = d->bindings[i];

		if (b->kind == BINDING_AWS ||
		    slice_eq_nocase(c->place, slice_str(b->header)) ||
		    slice_eq(c->place, slice_str(b->parameter)))
			return true;
	}
	return lists(r->secret, c->secret);
}

static bool is_same(const struct carriage *a, const struct carriage *b)
{
	return a->way == b->way && slice_eq(a->secret, b->secret) &&
	       slice_eq(a->detail, b->detail) &&
	       (a->way == CARRIED_QUERY ? slice_eq : slice_eq_nocase)(a->place,
								      b->place);
}

static void propose(struct usage *u, const struct use *key,
		    const struct carriage *c, struct slice prefix)
{
	for (size_t i = 0; i < u->nproposals; i++) {
		struct proposal *p = u->proposals[i];

		if (!is_same(&p->carriage, c) || !endpoint_eq(&p->to, &key->to))
			continue;
		p->methods |= 1U << key->method;
		if (!slice_eq(p->prefix, prefix))
			p->prefix = S("");
		return;
	}
	if (u->nproposals == USAGE_PROPOSALS_MAX)
		return;

	struct arena *arena = &u->arena;
	struct proposal *p = arena_alloc(arena, 1, sizeof(*p));

	*p = (struct proposal){
		.to = key->to,
		.carriage = {arena_copy(arena, c->secret), c->way,
			     arena_copy(arena, c->place),
			     arena_copy(arena, c->detail)},
		.methods = 1U << key->method,
		.prefix = arena_copy(arena, prefix),
	};
	u->proposals[u->nproposals++] = p;
}

static void add_stand_ins(struct usage *u, const struct use *key,
			  const struct audit_record *r,
			  const struct decision *d)
{
	struct slice folded = paths_fold(r->path, S(""));
	size_t first = 1 + slice_find(slice_skip(folded, 1), '/');
	struct carriage c;

	for (struct slice list = r->stand_ins; carriage_next(&list, &c);)
		if (!is_served(&c, r, d))
			propose(u, key, &c, slice_head(folded, first));
}

/* Records */

static bool is_loss(const struct audit_record *r)
{
	return r->verdict == AUDIT_ERROR && r->host.len == 0 &&
	       (slice_holds(r->reason, S("lost here")) ||
		slice_holds(r->reason, S("dropped in a flood")));
}

/* Counts what is left out. */
static bool was_used(struct usage *u, const struct audit_record *r)
{
	bool carried = r->bytes_sent > 0 || r->bytes_received > 0;

	if (r->verdict == AUDIT_DENY) {
		u->denied += !u->with_denied;
		return u->with_denied && r->kind != AUDIT_TLS;
	}
	if (r->verdict == AUDIT_ERROR && !carried &&
	    (r->kind != AUDIT_HTTP || r->rule.len == 0)) {
		u->failed++;
		return false;
	}
	/* TLS that the gateway opened has its requests recorded, not bytes. */
	return carried || (r->kind != AUDIT_TLS && r->kind != AUDIT_TCP);
}

static bool read_destination(const struct audit_record *r, struct use *key)
{
	struct err ignored;

	key->to.port = r->port;
	key->kind = r->kind == AUDIT_HTTP  ? USE_REQUESTS
		    : r->kind == AUDIT_TLS ? USE_UNOPENED_TLS
					   : USE_CONNECTIONS;
	if (r->port == 0 || host_parse(r->host, &key->to.host, &ignored) < 0 ||
	    policy_reserves(&key->to.host))
		return false;
	/* A name's web ports carry nothing but TLS and HTTP. */
	return r->kind != AUDIT_TCP || key->to.host.is_addr ||
	       !port_is_web(r->port);
}

/* What the log leaves of a long path's last segment may read as "..". */
static struct slice whole_segments(struct slice path)
{
	if (path.len < AUDIT_TEXT_MAX)
		return path;
	while (path.len > 1 && !slice_ends(path, S("/")))
		path.len--;
	return path;
}

static void read_request(struct usage *u, struct use *key,
			 const struct audit_record *r,
			 const struct policy *base)
{
	const struct policy_request request = {{&key->to},
					       r->port != PORT_HTTP,
					       r->method,
					       whole_segments(r->path)};
	struct decision d = {0};

	if (base != NULL)
		key->floor = policy_granted_prefix(base, &request);
	if (r->stand_ins.len == 0)
		return;
	if (base != NULL && r->secret.len > 0)
		policy_decide(base, &request, &d);
	add_stand_ins(u, key, r, &d);
}

int usage_add(struct usage *u, const struct audit_record *r,
	      const struct policy *base, struct err *e)
{
	struct use key = {0};

	if (is_loss(r)) {
		u->gaps++;
		return 0;
	}
	if (r->kind == AUDIT_DNS || r->kind == AUDIT_DIAL ||
	    r->kind == AUDIT_SANDBOX || r->kind == AUDIT_ACTION ||
	    !was_used(u, r))
		return 0;
	if (!read_destination(r, &key) ||
	    (r->kind == AUDIT_HTTP &&
	     !find_method(u, r->method, &key.method))) {
		u->unfit++;
		return 0;
	}
	u->unruled += base == NULL && r->secret.len > 0;
	if (r->kind == AUDIT_HTTP)
		read_request(u, &key, r, base);

	struct use *use = find_use(u, &key);
	size_t budget = NODES_MAX - u->nodes;

	if (use == NULL)
		return err_set(
			e, ERR_LIMIT,
			"more than %d different hosts, ports and methods, which is too many for one policy",
			USES_MAX);
	if (r->kind == AUDIT_HTTP && !use->paths.whole)
		paths_add(&use->paths, paths_fold(r->path, key.floor),
			  &u->arena, &budget);
	u->nodes = NODES_MAX - budget;
	return 0;
}

static void keep(UNUSED void *use)
{
}

void usage_fini(struct usage *u)
{
	tdestroy(TAKE(u->index), keep);
	arena_fini(&u->arena);
}
