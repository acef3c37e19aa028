#include "policy/derive.h"

#include "policy/model.h"
#include "policy/path.h"

int policy_open_up(struct policy *p, struct err *e)
{
	p->default_allow = p->intercept = true;
	p->allow.count = 0;
	return policy_finish(p, e);
}

struct slice policy_granted_prefix(const struct policy *p,
				   const struct policy_request *req)
{
	struct decision d;

	policy_decide(p, req, &d);
	for (size_t i = 0; d.verdict.allow && i < p->allow.count; i++)
		if (p->allow.items[i].place == d.verdict.rule)
			return p->allow.items[i].path_prefix;
	return S("");
}

static bool has_methods(const struct methods *outer,
			const struct methods *inner)
{
	size_t found = 0;

	for (size_t i = 0; i < inner->count; i++)
		for (size_t j = 0; j < outer->count; j++)
			found += slice_eq(inner->items[i], outer->items[j]);
	return outer->count == 0 || (found > 0 && found == inner->count);
}

/* As selector_includes(), with methods and paths too. */
static bool takes_in(const struct selector *outer, const struct selector *inner)
{
	struct path path;

	if (!selector_includes(outer, inner) ||
	    !has_methods(&outer->methods, &inner->methods))
		return false;
	if (outer->path_prefix.len == 0)
		return true;
	path_read(inner->path_prefix.len > 0 ? inner->path_prefix : S("/"),
		  &path);
	return path_stays_under(&path, outer->path_prefix);
}

static bool list_takes_in(const struct selectors *list,
			  const struct selector *s)
{
	for (size_t i = 0; i < list->count; i++)
		if (takes_in(&list->items[i], s))
			return true;
	return false;
}

static bool meets_an_allow(const struct policy *p, const struct selector *s)
{
	for (size_t i = 0; i < p->allow.count; i++)
		if (selector_overlaps(&p->allow.items[i], s))
			return true;
	return false;
}

/* A copy in its new place. */
static void settle(struct selector *slot, const struct selector *s)
{
	const char *place = slot->place;

	*slot = *s;
	slot->place = place;
	slot->line = 0;
}

static void inherit_denies(struct policy *p, const struct policy *base)
{
	for (size_t i = 0; i < base->deny.count; i++) {
		const struct selector *s = &base->deny.items[i];

		/* Any name may resolve to a denied address. */
		if ((selector_is_addr(s) || meets_an_allow(p, s)) &&
		    !list_takes_in(&p->deny, s))
			settle(policy_append_selector(p, &p->deny), s);
	}
}

static bool has_rule(const struct policy *p, size_t count,
		     const struct credential_rule *r)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(p->rules[i].id, r->id) == 0 &&
		    takes_in(&p->rules[i].where, &r->where))
			return true;
	return false;
}

/* Even one that went unused has the guest's own credentials removed. */
static void inherit_rules(struct policy *p, const struct policy *base)
{
	size_t earlier = p->nrules;

	for (size_t i = 0; i < base->nrules; i++) {
		struct credential_rule r = base->rules[i];

		if (!meets_an_allow(p, &r.where) || has_rule(p, earlier, &r))
			continue;
		struct credential_rule *slot = policy_append_rule(p);

		settle(&slot->where, &r.where);
		r.where = slot->where;
		*slot = r;
	}
}

static void inherit_pushes(struct policy *p, const struct policy *base)
{
	struct push_rule *added = NULL, **end = &added;

	for (const struct push_rule *r = base->pushes; r != NULL; r = r->next) {
		bool bears =
			meets_an_allow(p, &r->where) ||
			(r->api.text.len > 0 && meets_an_allow(p, &r->api));

		if (!bears || push_rules_keep(p, r))
			continue;
		*end = arena_alloc(&p->arena, 1, sizeof(**end));
		**end = *r;
		end = &(*end)->next;
		*end = NULL;
	}
	for (end = &p->pushes; *end != NULL;)
		end = &(*end)->next;
	*end = added;
}

int policy_inherit(struct policy *p, const struct policy *base, struct err *e)
{
	p->resets |= base->resets;
	inherit_denies(p, base);
	inherit_rules(p, base);
	inherit_pushes(p, base);
	return policy_finish(p, e);
}

bool policy_entry_is_within(const struct policy *p, size_t index,
			    const struct policy *other)
{
	REQUIRE(index < p->allow.count);
	return other->default_allow ||
	       list_takes_in(&other->allow, &p->allow.items[index]);
}

bool policy_entry_meets(const struct policy *p, size_t index,
			const struct policy *other)
{
	REQUIRE(index < p->allow.count);
	return meets_an_allow(other, &p->allow.items[index]);
}
