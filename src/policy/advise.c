/* Entries that are valid, but will not do what they seem to. */
#include "policy/advise.h"

#include "policy/field.h"
#include "policy/model.h"

static void start_line(struct buf *out, const struct selector *s)
{
	if (s->line > 0)
		buf_printf(out, "line %u: ", s->line);
	buf_printf(out, "%s: ", s->place);
}

/* The first entry that takes in every request to inner's hosts, or NULL. */
static const struct selector *find_wider(const struct selectors *list,
					 const struct selector *inner)
{
	for (size_t i = 0; i < list->count; i++)
		if (!selector_narrows(&list->items[i]) &&
		    selector_includes(&list->items[i], inner))
			return &list->items[i];
	return NULL;
}

static bool is_loopback(const struct selector *s)
{
	static const struct selector loopback[] = {
		{SELECT_CIDR, .range = CIDR_V4(127, 0, 0, 0, 8)},
		{SELECT_CIDR, .range = CIDR_V6(128, [15] = 1)},
	};

	return selector_includes(&loopback[0], s) ||
	       selector_includes(&loopback[1], s);
}

static void advise_on_methods(const struct selector *s, struct buf *out)
{
	for (size_t i = 0; i < s->methods.count; i++) {
		const char *meant = field_method_meant(s->methods.items[i]);

		if (meant == NULL)
			continue;
		start_line(out, s);
		buf_printf(out,
			   "unknown method \"%.*s\"; did you mean \"%s\"?\n",
			   SLICE_FMT(s->methods.items[i]), meant);
	}
}

static void advise_on_allow(const struct policy *p, const struct selector *s,
			    struct buf *out)
{
	const struct selector *deny = find_wider(&p->deny, s);
	const struct selector *allow =
		selector_narrows(s) ? find_wider(&p->allow, s) : NULL;

	advise_on_methods(s, out);
	if (is_loopback(s)) {
		unsigned port =
			s->ports.count == 1 ? s->ports.items[0] : EXAMPLE_PORT;

		start_line(out, s);
		buf_printf(out, "allows nothing, as %.*s " LOOPBACK_ADVICE "\n",
			   SLICE_FMT(s->text), port, port, port);
	} else if (deny != NULL) {
		start_line(out, s);
		buf_printf(out,
			   "allows nothing, as %s wins; narrow that deny\n",
			   deny->place);
	} else if (allow != NULL) {
		start_line(out, s);
		buf_printf(
			out,
			"its methods and path_prefix limit nothing, as %s allows every request there; remove that, or write a deny\n",
			allow->place);
	}
}

/* A rule for a wildcard needs only one of its hosts to be allowed. */
static bool is_partly_allowed(const struct policy *p, const struct selector *s)
{
	for (size_t i = 0; s->kind == SELECT_WILDCARD && i < p->allow.count;
	     i++)
		if (selector_overlaps(&p->allow.items[i], s))
			return find_wider(&p->deny, s) == NULL;
	return false;
}

static void advise_on_rule(const struct policy *p, size_t index,
			   struct buf *out)
{
	const struct credential_rule *r = &p->rules[index];
	struct endpoint to = {*r->bindings[0].host, r->where.ports.items[0]};
	char text[ENDPOINT_TEXT_SIZE];
	struct admission admission;
	size_t first = 0;

	advise_on_methods(&r->where, out);
	if (field_is_pattern(r->where.path_prefix)) {
		start_line(out, &r->where);
		buf_str(out,
			"its path_prefix is taken literally, as " PATTERN_ADVICE
			"\n");
	}
	policy_admit(p, (struct destination){.to = &to}, &admission);
	if (!admission.verdict.allow && !is_partly_allowed(p, &r->where)) {
		start_line(out, &r->where);
		buf_printf(
			out,
			"never applies, as %s refuses %s; a credential rule grants no access, so allow it too\n",
			admission.verdict.rule, endpoint_format(&to, text));
	}
	while (strcmp(p->rules[first].id, r->id) != 0)
		first++;
	if (first < index) {
		start_line(out, &r->where);
		buf_printf(
			out,
			"has the rule_id of %s; rename one, to tell them apart in the audit log\n",
			p->rules[first].where.place);
	}
}

void policy_advise(const struct policy *p, struct buf *out)
{
	for (size_t i = 0; i < p->allow.count; i++)
		advise_on_allow(p, &p->allow.items[i], out);
	for (size_t i = 0; i < p->nrules; i++)
		advise_on_rule(p, i, out);
}

size_t policy_advice_cost(const struct policy *p)
{
	size_t entries =
		p->allow.count + p->deny.count + p->exempt.count + p->nrules;
	size_t cost = p->allow.count * p->deny.count + p->nrules * entries;

	for (size_t i = 0; i < p->allow.count; i++)
		if (selector_narrows(&p->allow.items[i]))
			cost += p->allow.count;
	return cost;
}
