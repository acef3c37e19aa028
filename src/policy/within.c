/* Each check here answers for one part of decide.c. */
#include "policy/within.h"

#include "policy/kind_aws.h"
#include "policy/model.h"
#include "policy/path.h"

#define DESCRIPTION_SIZE 400

/* "domain a.com, ports 80 443, methods GET, path_prefix /v1". Returns out. */
static const char *describe(const struct selector *s,
			    char out[static DESCRIPTION_SIZE])
{
	struct buf b = buf_over(out, DESCRIPTION_SIZE - 1);

	buf_printf(&b, "%s %.*s", selector_keys[s->kind], SLICE_FMT(s->text));
	for (size_t i = 0; i < s->ports.count; i++)
		buf_printf(&b, "%s %u", i == 0 ? ", ports" : "",
			   s->ports.items[i]);
	for (size_t i = 0; i < s->methods.count; i++)
		buf_printf(&b, "%s %.*s", i == 0 ? ", methods" : "",
			   SLICE_FMT(s->methods.items[i]));
	if (s->path_prefix.len > 0)
		buf_printf(&b, ", path_prefix %.*s", SLICE_FMT(s->path_prefix));
	out[buf_len(&b)] = '\0';
	return out;
}

/* These two are worth -1: s is the policy's, and then the ceiling's. */
static int exceeds(const struct selector *s, const char *how, struct err *e)
{
	char text[DESCRIPTION_SIZE];

	return err_set(e, ERR_DENIED, "%s (%s) %s", s->place, describe(s, text),
		       how);
}

static int lacks(const struct selector *s, const char *why, struct err *e)
{
	char text[DESCRIPTION_SIZE];

	return err_set(e, ERR_DENIED, "the ceiling's %s (%s) must be kept, %s",
		       s->place, describe(s, text), why);
}

static bool lists_method(const struct selector *s, struct slice method)
{
	for (size_t i = 0; i < s->methods.count; i++)
		if (slice_eq(s->methods.items[i], method))
			return true;
	return false;
}

static bool includes_methods(const struct selector *outer,
			     const struct selector *inner)
{
	if (outer->methods.count == 0)
		return true;
	for (size_t i = 0; i < inner->methods.count; i++)
		if (!lists_method(outer, inner->methods.items[i]))
			return false;
	return inner->methods.count > 0;
}

static bool includes_paths(const struct selector *outer,
			   const struct selector *inner)
{
	struct path path;

	if (outer->path_prefix.len == 0 ||
	    slice_eq(outer->path_prefix, inner->path_prefix))
		return true;
	path_read(inner->path_prefix, &path);
	return !path.climbs && path_stays_under(&path, outer->path_prefix);
}

static bool includes(const struct selector *outer, const struct selector *inner)
{
	return selector_includes(outer, inner) &&
	       includes_methods(outer, inner) && includes_paths(outer, inner);
}

/* Whether a request might match both credential rules. */
static bool rules_meet(const struct selector *a, const struct selector *b)
{
	size_t shorter = MIN(a->path_prefix.len, b->path_prefix.len);
	bool share_method = false;

	if (!selector_overlaps(a, b))
		return false;
	for (size_t i = 0; i < a->methods.count; i++)
		share_method |= lists_method(b, a->methods.items[i]);
	return share_method && slice_eq(slice_head(a->path_prefix, shorter),
					slice_head(b->path_prefix, shorter));
}

/* A name's port carries raw bytes only if it is listed. */
static bool includes_traffic(const struct selector *outer,
			     const struct selector *inner)
{
	bool raw = !selector_is_addr(inner) && !selector_narrows(inner) &&
		   inner->ports.count > 0 &&
		   !port_is_web(inner->ports.items[0]);

	return includes(outer, inner) && (!raw || outer->ports.count > 0);
}

/* Whether each port of s, taken alone, fits some entry of the list. */
static bool list_has(const struct selectors *list, const struct selector *s,
		     bool (*fits)(const struct selector *outer,
				  const struct selector *inner))
{
	for (size_t port = 0; port < MAX(s->ports.count, 1); port++) {
		struct selector part = *s;
		size_t i = 0;

		if (s->ports.count > 0)
			part.ports = (struct ports){&s->ports.items[port], 1};
		while (i < list->count && !fits(&list->items[i], &part))
			i++;
		if (i == list->count)
			return false;
	}
	return true;
}

static int check_allows(const struct policy *p, const struct policy *ceiling,
			struct err *e)
{
	if (ceiling->default_allow)
		return 0;
	if (p->default_allow)
		return err_set(
			e, ERR_DENIED,
			"egress.default_action is allow, and the ceiling's is deny");
	for (size_t i = 0; i < p->allow.count; i++) {
		const struct selector *s = &p->allow.items[i];

		if (!list_has(&ceiling->allow, s, includes))
			return exceeds(s, "allows more than the ceiling does",
				       e);
		if (!list_has(&ceiling->allow, s, includes_traffic))
			return exceeds(
				s,
				"lists a port, and so lets bytes pass that are neither TLS nor HTTP; the ceiling does not",
				e);
	}
	return 0;
}

/*
 * Whether p might let something out to the hosts and ports of s. Any name may
 * resolve to an address, and any address may be asked for a name.
 */
static bool may_reach(const struct policy *p, const struct selector *s)
{
	if (list_has(&p->deny, s, includes))
		return false;
	for (size_t i = 0; i < p->allow.count; i++) {
		const struct selector *a = &p->allow.items[i];

		if (selector_is_addr(a) != selector_is_addr(s) ||
		    selector_overlaps(a, s))
			return true;
	}
	return p->default_allow;
}

static int check_denies(const struct policy *p, const struct policy *ceiling,
			struct err *e)
{
	for (size_t i = 0; i < ceiling->deny.count; i++)
		if (may_reach(p, &ceiling->deny.items[i]))
			return lacks(&ceiling->deny.items[i],
				     "as the policy could reach what it denies",
				     e);
	return 0;
}

static int check_interception(const struct policy *p,
			      const struct policy *ceiling, struct err *e)
{
	const struct selectors *unopened =
		p->intercept ? &p->exempt : &p->allow;

	if (!ceiling->intercept)
		return 0;
	if (!p->intercept && p->default_allow)
		return err_set(
			e, ERR_DENIED,
			"tls_interception is off, and the ceiling's is on");
	for (size_t i = 0; i < unopened->count; i++)
		if (!list_has(&ceiling->exempt, &unopened->items[i], includes))
			return exceeds(
				&unopened->items[i],
				p->intercept
					? "leaves TLS unopened that the ceiling opens"
					: "leaves TLS unopened that the ceiling opens; add tls_interception: on",
				e);
	return 0;
}

static const struct binding *binding_of(const struct credential_rule *r,
					const struct binding *like)
{
	for (size_t i = 0; i < r->nbindings; i++)
		if (binding_compare(&r->bindings[i], like) == 0)
			return &r->bindings[i];
	return NULL;
}

static bool is_within(const struct binding *b, const struct binding *limit)
{
	const struct kind *kind = binding_kinds[b->kind];

	return strcmp(b->reference, limit->reference) == 0 &&
	       (kind->within == NULL || kind->within(b, limit));
}

/*
 * Whether a rule of p before r fills b's place wherever the ceiling's rule c
 * does. An AWS key fills it only for its own services and regions.
 */
static bool is_set_earlier(const struct policy *p,
			   const struct credential_rule *r,
			   const struct binding *b,
			   const struct credential_rule *c)
{
	for (const struct credential_rule *q = p->rules; q < r; q++) {
		const struct binding *first = binding_of(q, b);

		if (first != NULL && includes(&q->where, &c->where) &&
		    (b->kind != BINDING_AWS ||
		     aws_rule_takes_shared(first, binding_of(c, b), b)))
			return true;
	}
	return false;
}

/* For each place the earliest rule wins, in the ceiling as in p. */
static bool grants_binding(const struct policy *ceiling, const struct policy *p,
			   const struct credential_rule *r,
			   const struct binding *b)
{
	for (size_t i = 0; i < ceiling->nrules; i++) {
		const struct credential_rule *c = &ceiling->rules[i];
		const struct binding *granted = binding_of(c, b);

		if (granted == NULL ||
		    (b->kind == BINDING_AWS && !aws_rules_meet(granted, b)))
			continue;
		if (is_within(b, granted)) {
			if (includes(&c->where, &r->where))
				return true;
		} else if (rules_meet(&c->where, &r->where) &&
			   !is_set_earlier(p, r, b, c)) {
			return false;
		}
	}
	return false;
}

static bool guards_all_of(const struct policy *p, const struct selector *s)
{
	for (size_t i = 0; i < p->nrules; i++)
		if (!p->rules[i].foreign_allowed &&
		    includes(&p->rules[i].where, s))
			return true;
	return false;
}

/*
 * The guard is lifted only where every rule that matches lifts it. r has its
 * bindings, so some rule of the ceiling matches whatever it does.
 */
static bool grants_foreign(const struct policy *ceiling, const struct policy *p,
			   const struct credential_rule *r)
{
	for (size_t i = 0; i < ceiling->nrules; i++) {
		const struct credential_rule *c = &ceiling->rules[i];

		if (!c->foreign_allowed && rules_meet(&c->where, &r->where) &&
		    !guards_all_of(p, &c->where))
			return false;
	}
	return true;
}

static int check_rule(const struct policy *p, const struct policy *ceiling,
		      const struct credential_rule *r, struct err *e)
{
	char text[DESCRIPTION_SIZE];

	for (size_t i = 0; i < r->nbindings; i++) {
		const struct binding *b = &r->bindings[i];

		if (!grants_binding(ceiling, p, r, b))
			return err_set(
				e, ERR_DENIED,
				"%s (%s) sends secret %s in %s where, or in a form that, the ceiling does not",
				r->where.place, describe(&r->where, text),
				b->reference, binding_name(b));
	}
	if (r->foreign_allowed && !grants_foreign(ceiling, p, r))
		return exceeds(
			&r->where,
			"allows foreign credentials where the ceiling does not",
			e);
	return 0;
}

static bool guards_like(const struct policy *p, const struct credential_rule *c,
			const struct selector *s)
{
	for (size_t i = 0; i < p->nrules; i++)
		if (selector_includes(&p->rules[i].where, s) &&
		    (c->foreign_allowed || !p->rules[i].foreign_allowed))
			return true;
	return false;
}

/* Under a wildcard, it is enough to have rules for the names that p allows. */
static bool guards_each_allowed(const struct policy *p,
				const struct credential_rule *c,
				const struct selector *hosts)
{
	for (size_t i = 0; i < p->allow.count; i++) {
		struct selector name = p->allow.items[i];

		name.ports = c->where.ports;
		if (selector_is_addr(&name) ||
		    (selector_overlaps(&name, hosts) &&
		     !guards_like(p, c, &name)))
			return false;
	}
	return !p->default_allow;
}

/*
 * A rule also makes the gateway read its port's traffic, and remove the guest's
 * own credentials on every port of its host. So leaving it out grants
 * something.
 */
static bool keeps_guard(const struct policy *p, const struct credential_rule *c)
{
	struct selector host = {.kind = c->where.kind, .text = c->where.text};

	return guards_like(p, c, &c->where) ||
	       guards_each_allowed(p, c, &host) ||
	       !may_reach(p, rule_is_login(c) ? &c->where : &host);
}

static int check_rules(const struct policy *p, const struct policy *ceiling,
		       struct err *e)
{
	for (size_t i = 0; i < p->nrules; i++)
		if (check_rule(p, ceiling, &p->rules[i], e) < 0)
			return -1;
	for (size_t i = 0; i < ceiling->nrules; i++)
		if (!keeps_guard(p, &ceiling->rules[i]))
			return lacks(
				&ceiling->rules[i].where,
				"or narrowed, or its host denied: it removes the sandbox's own credentials there",
				e);
	return 0;
}

static int check_pushes(const struct policy *p, const struct policy *ceiling,
			struct err *e)
{
	for (const struct push_rule *c = ceiling->pushes; c != NULL;
	     c = c->next)
		if (!push_rules_keep(p, c) &&
		    (may_reach(p, &c->where) ||
		     (c->api.text.len > 0 && may_reach(p, &c->api))))
			return lacks(&c->where,
				     "or narrowed: it limits pushes there", e);
	return 0;
}

int policy_within(const struct policy *p, const struct policy *ceiling,
		  struct err *e)
{
	if (check_allows(p, ceiling, e) < 0 ||
	    check_denies(p, ceiling, e) < 0 ||
	    check_pushes(p, ceiling, e) < 0 ||
	    check_interception(p, ceiling, e) < 0)
		return -1;
	return check_rules(p, ceiling, e);
}
