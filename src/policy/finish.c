/* Refuses a policy that could not be enforced as it reads. */
#include "base/mem.h"
#include "policy/model.h"

static void locate(const struct selector *s, struct err *e)
{
	err_prefix(e, "%s", s->place);
	if (s->line > 0)
		err_prefix(e, "line %u", s->line);
}

#define fail_at(s, e, code, ...)                                               \
	(err_fill(e, code, __VA_ARGS__), locate(s, e), -1)

static int check_intercepted(const struct policy *p, const struct selector *s,
			     const char *what, struct err *e)
{
	if (!p->intercept)
		return fail_at(
			s, e, ERR_INVALID,
			"%s cannot be applied to unopened TLS; add tls_interception: on",
			what);
	for (size_t i = 0; i < p->exempt.count; i++) {
		const struct selector *x = &p->exempt.items[i];

		if (selector_overlaps(x, s))
			return fail_at(
				s, e, ERR_INVALID,
				"%s for %.*s cannot be applied, as %s leaves its TLS unopened; remove one of the two",
				what, SLICE_FMT(s->text), x->place);
	}
	return 0;
}

static int check_selectors(const struct policy *p, const struct selectors *list,
			   struct err *e)
{
	for (size_t i = 0; i < list->count; i++) {
		const struct selector *s = &list->items[i];

		if (!selector_narrows(s))
			continue;
		if (check_intercepted(p, s, "a rule on methods or paths", e) <
		    0)
			return -1;
		if (list == &p->allow && p->default_allow)
			return fail_at(
				s, e, ERR_INVALID,
				"methods and path_prefix would limit nothing, as default_action allows the rest; set it to deny, or write a deny entry");
		/* A name is resolved only after its request was judged. */
		if (list == &p->deny && selector_is_addr(s))
			return fail_at(
				s, e, ERR_INVALID,
				"methods and path_prefix would miss requests that reach this address by name; deny the name, or the whole address");
	}
	return 0;
}

/* Adds name unless it is there. False if there is no room. */
static bool set_add(const char **set, size_t *count, size_t max,
		    const char *name)
{
	for (size_t i = 0; i < *count; i++)
		if (strcmp(set[i], name) == 0)
			return true;
	if (*count == max)
		return false;
	set[(*count)++] = name;
	return true;
}

/* As set_add(), for the headers and parameters that a request may get. */
static bool add_place(const struct binding *set[static POLICY_BINDINGS_MAX],
		      size_t *count, const struct binding *b)
{
	if (!binding_kinds[b->kind]->is_list)
		return true;
	for (size_t i = 0; i < *count; i++)
		if (binding_compare(set[i], b) == 0)
			return true;
	if (*count == POLICY_BINDINGS_MAX)
		return false;
	set[(*count)++] = b;
	return true;
}

/* The first rule for a host answers for the headers of all of them. */
static int check_headers(const struct policy *p, size_t index, struct err *e)
{
	struct slice host = p->rules[index].where.text;
	const struct binding *places[POLICY_BINDINGS_MAX];
	size_t count = 0;

	for (size_t i = 0; i < p->nrules; i++) {
		const struct credential_rule *r = &p->rules[i];

		if (!slice_eq(r->where.text, host))
			continue;
		if (i < index)
			break;
		for (size_t j = 0; j < r->nbindings; j++)
			if (!add_place(places, &count, &r->bindings[j]))
				return fail_at(
					&r->where, e, ERR_LIMIT,
					"more than %d different headers and parameters for one host",
					POLICY_BINDINGS_MAX);
	}
	return 0;
}

static int check_login(const struct policy *p, const struct credential_rule *r,
		       struct err *e)
{
	for (size_t i = 0; rule_is_login(r) && i < p->nrules; i++)
		if (&p->rules[i] != r &&
		    selector_overlaps(&p->rules[i].where, &r->where))
			return fail_at(
				&r->where, e, ERR_INVALID,
				"%s takes the whole port, which %s names too; keep one, or make up a second name for the host with --connect-to",
				binding_name(r->bindings),
				p->rules[i].where.place);
	return 0;
}

static int gather_bindings(struct policy *p, struct err *e)
{
	const char *secrets[POLICY_SECRETS_MAX];
	size_t nsecrets = 0, total = 0;

	for (size_t i = 0; i < p->nrules; i++)
		total += p->rules[i].nbindings;
	p->bindings = xreallocarray(p->bindings, total + 1, sizeof(void *));
	p->nbindings = 0;
	for (size_t i = 0; i < p->nrules; i++) {
		const struct credential_rule *r = &p->rules[i];

		for (size_t j = 0; j < r->nbindings; j++) {
			p->bindings[p->nbindings++] = &r->bindings[j];
			if (!set_add(secrets, &nsecrets, ARRAY_LEN(secrets),
				     r->bindings[j].reference))
				return fail_at(&r->where, e, ERR_LIMIT,
					       "more than %d different secrets",
					       POLICY_SECRETS_MAX);
		}
	}
	return 0;
}

static int gather_placeholders(struct policy *p,
			       const struct credential_rule *r, struct err *e)
{
	for (size_t i = 0; i < r->nplaceholders; i++)
		if (!set_add(p->placeholders, &p->nplaceholders,
			     ARRAY_LEN(p->placeholders), r->placeholders[i]))
			return fail_at(&r->where, e, ERR_LIMIT,
				       "more than %d placeholder variables",
				       POLICY_PLACEHOLDERS_MAX);
	return 0;
}

/* The gateway and the vault get the normal form, so it must load too. */
static int check_size(const struct policy *p, struct err *e)
{
	AUTO(buf_fini) struct buf json = buf_new(POLICY_TEXT_MAX);
	AUTO(arena_fini) struct arena tree = {0};
	const struct doc *root = NULL;

	policy_write_json(p, &json);
	if (json.bad || (buf_len(&json) > DOC_NODES_MAX &&
			 doc_parse(buf_slice(&json), &tree, &root, e) < 0))
		return err_set(
			e, ERR_LIMIT,
			"more than %zu bytes or %d values once normalised; use wildcards and ranges for long lists",
			POLICY_TEXT_MAX, DOC_NODES_MAX);
	return 0;
}

int policy_finish(struct policy *p, struct err *e)
{
	if (check_size(p, e) < 0 || check_selectors(p, &p->allow, e) < 0 ||
	    check_selectors(p, &p->deny, e) < 0)
		return -1;
	for (size_t i = 0; i < p->nrules; i++) {
		const struct credential_rule *r = &p->rules[i];

		if (check_intercepted(p, &r->where, "a credential rule", e) <
			    0 ||
		    check_headers(p, i, e) < 0 || check_login(p, r, e) < 0 ||
		    gather_placeholders(p, r, e) < 0)
			return -1;
	}
	for (const struct push_rule *r = p->pushes; r != NULL; r = r->next)
		if (check_intercepted(p, &r->where, "a push rule", e) < 0 ||
		    check_intercepted(p, &r->api, "a push rule", e) < 0)
			return -1;
	return gather_bindings(p, e);
}
