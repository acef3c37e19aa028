/* From a document to a policy: its top level and its selectors. */
#include "policy/field.h"
#include "policy/model.h"

#define HOST_KEYS "ip", "cidr", "domain", "wildcard_domain"

static int check_allowed_method(const struct doc *d, struct err *e)
{
	if (strcmp(d->text, "CONNECT") == 0)
		return doc_fail(d, e, "CONNECT is always refused; remove it");
	return 0;
}

/* A misspelt method in a deny would let the real one through. */
static int check_denied_method(const struct doc *d, struct err *e)
{
	const char *meant = field_method_meant(slice_str(d->text));

	if (meant != NULL)
		return doc_fail(d, e,
				"unknown method \"%s\"; did you mean \"%s\"?",
				d->text, meant);
	return 0;
}

static int read_host(struct policy *p, const struct doc *d,
		     const char *const *keys, struct selector *s, struct err *e)
{
	size_t found = 0;

	if (d->kind == DOC_SCALAR)
		return doc_fail(
			d, e,
			"say what kind of entry this is, as in {%s: ...}, with a space after the colon",
			selector_keys[selector_guess(slice_str(d->text))]);
	if (field_map(d, keys, e) < 0)
		return -1;
	for (enum selector_kind kind = 0; kind < SELECT_KINDS; kind++) {
		const struct doc *value = doc_get(d, selector_keys[kind]);

		found += value != NULL;
		if (value != NULL &&
		    field_host(value, kind, &p->arena, s, e) < 0)
			return -1;
	}
	if (found != 1)
		return doc_fail(
			d, e,
			"give exactly one of ip, cidr, domain and wildcard_domain in each entry");
	s->line = d->line;
	return 0;
}

static int read_exemption(struct policy *p, const struct doc *d, struct err *e)
{
	static const char *const keys[] = {HOST_KEYS, "port", NULL};
	struct selector *s = policy_append_selector(p, &p->exempt);

	if (read_host(p, d, keys, s, e) < 0)
		return -1;
	return field_port(d, &p->arena, &s->ports, e);
}

static int read_selector(struct policy *p, const struct doc *d,
			 int (*check_method)(const struct doc *, struct err *),
			 struct selector *s, struct err *e)
{
	static const char *const keys[] = {HOST_KEYS, "ports", "methods",
					   "path_prefix", NULL};
	const struct doc *methods = NULL;

	if (read_host(p, d, keys, s, e) < 0 ||
	    field_ports(d, &p->arena, &s->ports, e) < 0 ||
	    field_path_prefix(d, &p->arena, &s->path_prefix, e) < 0 ||
	    field_optional(d, "methods", &methods, e) < 0)
		return -1;
	if (field_is_pattern(s->path_prefix))
		return doc_fail(doc_get(d, "path_prefix"), e, PATTERN_ADVICE);
	if (methods == NULL)
		return 0;
	return field_methods(methods, check_method, &p->arena, &s->methods, e);
}

static int read_allow(struct policy *p, const struct doc *d, struct err *e)
{
	return read_selector(p, d, check_allowed_method,
			     policy_append_selector(p, &p->allow), e);
}

static int read_deny(struct policy *p, const struct doc *d, struct err *e)
{
	return read_selector(p, d, check_denied_method,
			     policy_append_selector(p, &p->deny), e);
}

/* Reads each entry of a list, which may be absent. */
static int read_each(struct policy *p, const struct doc *list,
		     int (*read)(struct policy *, const struct doc *,
				 struct err *),
		     struct err *e)
{
	if (list != NULL && doc_list(list, e) < 0)
		return -1;
	for (const struct doc *n = doc_first(list); n != NULL; n = n->next)
		if (read(p, n, e) < 0)
			return -1;
	return 0;
}

static int read_egress(struct policy *p, const struct doc *d, struct err *e)
{
	static const char *const keys[] = {"default_action", "allow", "deny",
					   "refusal", NULL};
	static const char *const actions[] = {"deny", "allow", NULL};
	static const char *const refusals[] = {"explain", "reset", NULL};
	const struct doc *action = NULL, *refusal = doc_get(d, "refusal");

	if (field_map(d, keys, e) < 0 ||
	    doc_require(d, "default_action", &action, e) < 0)
		return -1;
	int chosen = doc_choice(action, actions, e);
	if (chosen < 0)
		return -1;
	p->default_allow = chosen == 1;
	if (refusal != NULL) {
		chosen = doc_choice(refusal, refusals, e);
		if (chosen < 0)
			return -1;
		p->resets = chosen == 1;
	}
	if (read_each(p, doc_get(d, "allow"), read_allow, e) < 0)
		return -1;
	return read_each(p, doc_get(d, "deny"), read_deny, e);
}

static int read_top(struct policy *p, const struct doc *d, struct err *e)
{
	static const char *const keys[] = {"$schema", /* for editors */
					   "version",
					   "egress",
					   "tls_interception",
					   "tls_interception_exemptions",
					   "network_credential_rules",
					   PUSH_RULES_KEY,
					   NULL};
	static const char *const versions[] = {"v1", NULL};
	const struct doc *version = doc_get(d, "version");
	const struct doc *intercept = doc_get(d, "tls_interception");
	const struct doc *egress = NULL;

	if (d->kind == DOC_NULL)
		return doc_fail(
			d, e,
			"the policy is empty; the shortest is egress: {default_action: deny}");
	if (field_map(d, keys, e) < 0 ||
	    (version != NULL && doc_choice(version, versions, e) < 0) ||
	    (intercept != NULL && doc_bool(intercept, &p->intercept, e) < 0) ||
	    doc_require(d, "egress", &egress, e) < 0 ||
	    read_egress(p, egress, e) < 0 ||
	    read_each(p, doc_get(d, "tls_interception_exemptions"),
		      read_exemption, e) < 0 ||
	    read_each(p, doc_get(d, PUSH_RULES_KEY), push_rule_read, e) < 0)
		return -1;
	return read_each(p, doc_get(d, "network_credential_rules"),
			 policy_read_rule, e);
}

int policy_read(struct policy *p, struct slice text, struct err *e)
{
	AUTO(arena_fini) struct arena tree = {0};
	const struct doc *root = NULL;

	if (doc_parse(text, &tree, &root, e) < 0)
		return -1;
	return read_top(p, root, e);
}
