/* From a document to a credential rule. */
#include <stdlib.h>

#include "policy/field.h"
#include "policy/model.h"

#define RULE_ID_LEN 256

static int compare_bindings(const void *a, const void *b)
{
	return binding_compare(a, b);
}

/* What the rule has under each kind's key, and how many bindings that makes. */
static int find_bindings(const struct doc *rule,
			 const struct doc *found[static BINDING_KINDS],
			 size_t *count, struct err *e)
{
	const struct kind *login = NULL;

	for (size_t k = 0; k < BINDING_KINDS; k++) {
		const struct kind *kind = binding_kinds[k];

		if (kind == NULL)
			continue;
		if (field_optional(rule, kind->key, &found[k], e) < 0)
			return -1;
		if (found[k] == NULL)
			continue;
		if (kind->is_list && field_list(found[k], e) < 0)
			return -1;
		*count += kind->is_list ? found[k]->count : 1;
		login = kind->is_login ? kind : login;
	}
	if (login != NULL && *count > 1)
		return doc_fail(rule, e, "%s needs a rule of its own",
				login->key);
	if (*count == 0)
		return doc_fail(
			rule, e,
			"missing \"credential_header_bindings\", or one of credential_query_bindings, client_certificate, aws_sigv4, postgres and smtp");
	return 0;
}

/* Each starts as a copy of `common`. */
static int read_bindings(const struct doc *rule, struct binding common,
			 struct arena *arena, struct credential_rule *r,
			 struct err *e)
{
	const struct doc *found[BINDING_KINDS] = {0};
	size_t count = 0;

	if (find_bindings(rule, found, &count, e) < 0)
		return -1;
	struct binding *all = arena_alloc(arena, count, sizeof(*all));

	for (common.kind = 0; common.kind < BINDING_KINDS; common.kind++) {
		const struct kind *kind = binding_kinds[common.kind];
		const struct doc *d = found[common.kind];

		if (d == NULL)
			continue;
		for (d = kind->is_list ? d->first : d; d != NULL;
		     d = kind->is_list ? d->next : NULL) {
			all[r->nbindings] = common;
			if (kind->read(d, arena, &all[r->nbindings++], e) < 0)
				return -1;
		}
	}
	qsort(all, count, sizeof(*all), compare_bindings);
	for (size_t i = 0; i < count; i++) {
		if (i > 0 && binding_compare(&all[i - 1], &all[i]) == 0)
			return doc_fail(found[all[i].kind], e,
					"\"%s\" is bound twice; keep one",
					binding_name(&all[i]));
		if (r->where.kind == SELECT_WILDCARD &&
		    all[i].kind != BINDING_AWS)
			return doc_fail(
				found[all[i].kind], e,
				"goes to one exact host; wildcard_host is for aws_sigv4 alone");
		if (all[i].port == 0)
			all[i].port = PORT_HTTPS;
	}
	r->bindings = all;
	r->where.ports = (struct ports){&all->port, 1};
	return 0;
}

static int read_host(const struct doc *map, struct arena *arena,
		     struct selector *s, struct host *out, struct err *e)
{
	const struct doc *d = doc_get(map, "wildcard_host");

	if (d != NULL) {
		if (doc_get(map, "exact_host") != NULL)
			return doc_fail(
				map, e,
				"give exact_host or wildcard_host, not both");
		if (field_host(d, SELECT_WILDCARD, arena, s, e) < 0)
			return -1;
		if (!slice_to_str(s->text, out->text, sizeof(out->text)))
			return doc_fail(d, e, "is too long to match any name");
		return 0;
	}
	if (doc_require(map, "exact_host", &d, e) < 0)
		return -1;
	if (slice_has(slice_str(d->text), '*'))
		return doc_fail(
			d, e,
			"a credential goes to one exact host; write a rule for each");
	if (field_host(d, SELECT_DOMAIN, arena, s, e) < 0)
		return -1;
	return host_parse(s->text, out, e);
}

static int read_destination(const struct doc *d, struct arena *arena,
			    struct selector *s, struct binding *common,
			    struct err *e)
{
	static const char *const keys[] = {"exact_host", "wildcard_host",
					   "port", "path_prefix", NULL};
	struct host *host = arena_alloc(arena, 1, sizeof(*host));

	if (field_map(d, keys, e) < 0 || read_host(d, arena, s, host, e) < 0 ||
	    field_port(d, arena, &s->ports, e) < 0)
		return -1;
	common->host = host;
	common->port = s->ports.count > 0 ? s->ports.items[0] : 0;
	return field_path_prefix(d, arena, &s->path_prefix, e);
}

/* TRACE echoes the request, and CONNECT hands it on. */
static int check_method(const struct doc *d, struct err *e)
{
	if (strcmp(d->text, "TRACE") == 0 || strcmp(d->text, "CONNECT") == 0)
		return doc_fail(d, e, "%s never gets a credential; remove it",
				d->text);
	return 0;
}

static int read_methods(const struct doc *rule, struct arena *arena,
			struct credential_rule *r, struct err *e)
{
	const struct doc *d = NULL;

	if (rule_is_login(r)) {
		if (doc_get(rule, "supported_http_methods") != NULL ||
		    doc_get(rule, "foreign_credentials") != NULL ||
		    r->where.path_prefix.len > 0)
			return doc_fail(
				rule, e,
				"%s is not HTTP; remove supported_http_methods, path_prefix and foreign_credentials",
				binding_name(r->bindings));
		return 0;
	}
	if (doc_require(rule, "supported_http_methods", &d, e) < 0)
		return -1;
	return field_methods(d, check_method, arena, &r->where.methods, e);
}

static int read_placeholders(const struct doc *d, struct arena *arena,
			     struct credential_rule *r, struct err *e)
{
	if (doc_list(d, e) < 0)
		return -1;
	r->placeholders = arena_alloc(arena, d->count, sizeof(char *));
	for (const struct doc *n = d->first; n != NULL; n = n->next) {
		struct slice name;

		if (field_text(n, FIELD_NAME_LEN, &name, e) < 0)
			return -1;
		if (!field_is_word(name, "_") || name.ptr[0] <= '9')
			return doc_fail(
				n, e,
				"write the variable's name alone, as in OPENAI_API_KEY");
		r->placeholders[r->nplaceholders++] = arena_str(arena, name);
	}
	return 0;
}

static int read_options(const struct doc *d, struct arena *arena,
			struct credential_rule *r, struct err *e)
{
	static const char *const stances[] = {"deny", "allow", NULL};
	const struct doc *names = doc_get(d, "placeholder_env");
	const struct doc *foreign = doc_get(d, "foreign_credentials");
	int stance = foreign != NULL ? doc_choice(foreign, stances, e) : 0;

	if (stance < 0)
		return -1;
	r->foreign_allowed = stance == 1;
	return names != NULL ? read_placeholders(names, arena, r, e) : 0;
}

int policy_read_rule(struct policy *p, const struct doc *d, struct err *e)
{
	static const char *const keys[] = {"rule_id",
					   "destination",
					   "credential_header_bindings",
					   "credential_query_bindings",
					   "client_certificate",
					   "aws_sigv4",
					   "postgres",
					   "smtp",
					   "supported_http_methods",
					   "placeholder_env",
					   "foreign_credentials",
					   NULL};
	const struct doc *id = NULL, *destination = NULL;
	struct credential_rule *r = policy_append_rule(p);
	struct arena *arena = &p->arena;
	struct slice text;

	if (field_map(d, keys, e) < 0 ||
	    doc_require(d, "rule_id", &id, e) < 0 ||
	    doc_require(d, "destination", &destination, e) < 0 ||
	    field_text(id, RULE_ID_LEN, &text, e) < 0)
		return -1;
	r->id = arena_str(arena, text);
	r->where.line = d->line;

	struct binding common = {.rule_id = r->id};

	if (read_destination(destination, arena, &r->where, &common, e) < 0 ||
	    read_bindings(d, common, arena, r, e) < 0 ||
	    read_methods(d, arena, r, e) < 0)
		return -1;
	return read_options(d, arena, r, e);
}
