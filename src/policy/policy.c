/* A policy's lifetime, and what can be asked of it as a whole. */
#include "base/mem.h"
#include "policy/model.h"

struct policy *policy_new(void)
{
	struct policy *p = NEW(struct policy);

	p->allow.field = "egress.allow";
	p->deny.field = "egress.deny";
	p->exempt.field = "tls_interception_exemptions";
	return p;
}

void policy_free(struct policy *p)
{
	if (p == NULL)
		return;
	free(p->allow.items);
	free(p->deny.items);
	free(p->exempt.items);
	free(p->rules);
	free(p->bindings);
	arena_fini(&p->arena);
	free(p);
}

void policy_freep(struct policy **p)
{
	policy_free(TAKE(*p));
}

int policy_parse(struct slice text, struct policy **out, struct err *e)
{
	AUTO(policy_freep) struct policy *p = policy_new();

	if (policy_read(p, text, e) < 0 || policy_finish(p, e) < 0)
		return -1;
	*out = TAKE(p);
	return 0;
}

/* Room for one more. An array is full when its count is a power of two. */
static void *grow(void *items, size_t count, size_t size)
{
	return powerof2(count) ? xreallocarray(items, MAX(2 * count, 1), size)
			       : items;
}

static const char *name_place(struct policy *p, const char *field, size_t index)
{
	AUTO(freep) char *place = xasprintf("%s[%zu]", field, index);

	return arena_str(&p->arena, slice_str(place));
}

struct selector *policy_append_selector(struct policy *p,
					struct selectors *list)
{
	list->items = grow(list->items, list->count, sizeof(*list->items));
	list->items[list->count] = (struct selector){
		.place = name_place(p, list->field, list->count)};
	return &list->items[list->count++];
}

struct credential_rule *policy_append_rule(struct policy *p)
{
	p->rules = grow(p->rules, p->nrules, sizeof(*p->rules));
	p->rules[p->nrules] = (struct credential_rule){
		.where.place =
			name_place(p, "network_credential_rules", p->nrules)};
	return &p->rules[p->nrules++];
}

bool policy_allows_anything(const struct policy *p)
{
	return p->default_allow || p->allow.count > 0;
}

bool policy_intercepts(const struct policy *p)
{
	return p->intercept;
}

static bool may_allow_raw(const struct selector *s)
{
	for (size_t i = 0; i < s->ports.count; i++)
		if (!port_is_web(s->ports.items[i]))
			return true;
	return selector_is_addr(s);
}

bool policy_relays_tls(const struct policy *p)
{
	/* Raw TCP counts: mail and databases start TLS part of the way in. */
	for (size_t i = 0; i < p->allow.count; i++)
		if (!p->intercept || p->exempt.count > 0 ||
		    may_allow_raw(&p->allow.items[i]))
			return true;
	return p->default_allow;
}

const char *policy_placeholder_env(const struct policy *p, size_t index)
{
	return index < p->nplaceholders ? p->placeholders[index] : NULL;
}

const struct binding *policy_binding(const struct policy *p, size_t index)
{
	return index < p->nbindings ? p->bindings[index] : NULL;
}
