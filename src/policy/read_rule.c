/*
 * From a document to a credential rule. People paste secrets into references
 * and formats by mistake, so no error here quotes either.
 */
#include <stdlib.h>

#include "base/text.h"
#include "policy/field.h"
#include "policy/model.h"

#define RULE_ID_LEN 256
#define NAME_LEN 128 /* of a header, a secret or a variable */
#define FORMAT_LEN 1024

static const char *lower_copy(struct arena *arena, struct slice s)
{
	char *copy = arena_str(arena, s);

	for (size_t i = 0; i < s.len; i++)
		copy[i] = (char)ascii_lower(s.ptr[i]);
	return copy;
}

/* These steer the message or the platform, so they never reach the origin. */
static bool is_reserved_header(const char *name)
{
	static const char *const reserved[] = {
		"connection",
		"content-length",
		"host",
		"http2-settings",
		"keep-alive",
		"proxy-authenticate",
		"proxy-authorization",
		"proxy-connection",
		"space-credential",
		"te",
		"trailer",
		"transfer-encoding",
		"upgrade",
	};

	for (size_t i = 0; i < ARRAY_LEN(reserved); i++)
		if (strcmp(name, reserved[i]) == 0)
			return true;
	return slice_starts(slice_str(name), S("x-space-"));
}

static int read_header(const struct doc *d, struct arena *arena,
		       struct binding *b, struct err *e)
{
	struct slice name;

	if (field_text(d, NAME_LEN, &name, e) < 0)
		return -1;
	if (!field_is_word(name, "!#$%&'*+-.^_`|~")) /* RFC 9110, 5.6.2 */
		return doc_fail(
			d, e,
			"write the header's name alone, in ASCII with no space or colon, as in Authorization");
	b->header = lower_copy(arena, name);
	if (is_reserved_header(b->header))
		return doc_fail(
			d, e,
			"\"%s\" cannot carry a credential; use another header",
			b->header);
	return 0;
}

static bool is_uuid(struct slice s)
{
	struct slice form = S("xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx");

	for (size_t i = 0; i < MIN(s.len, form.len); i++)
		if (form.ptr[i] == '-' ? s.ptr[i] != '-'
				       : text_hex_digit(s.ptr[i]) < 0)
			return false;
	return s.len == form.len;
}

static int read_reference(const struct doc *d, struct arena *arena,
			  struct binding *b, struct err *e)
{
	struct slice name;

	if (field_text(d, NAME_LEN, &name, e) < 0)
		return -1;
	if (!field_is_word(name, "_-.") ||
	    !field_is_word(slice_head(name, 1), "_"))
		return doc_fail(
			d, e,
			"expected a secret's name or UUID, as `airlock secret list` shows them");
	b->reference = is_uuid(name) ? lower_copy(arena, name)
				     : arena_str(arena, name);
	return 0;
}

static int read_format(const struct doc *d, struct arena *arena,
		       struct binding *b, struct err *e)
{
	struct slice text;

	if (d->kind == DOC_MAP)
		return doc_fail(d, e, "quote it, as in \"" SECRET_MARK "\"");
	if (field_text(d, FORMAT_LEN, &text, e) < 0)
		return -1;

	const char *format = arena_str(arena, slice_trim(text));
	const char *mark = strstr(format, SECRET_MARK);

	if (mark == NULL || strstr(mark + 1, SECRET_MARK) != NULL)
		return doc_fail(d, e,
				"must hold " SECRET_MARK
				" once, as in \"Bearer " SECRET_MARK "\"");
	b->prefix = arena_str(arena, slice_of(format, (size_t)(mark - format)));
	b->suffix = mark + strlen(SECRET_MARK);
	return 0;
}

static int read_basic_user(const struct doc *d, struct arena *arena,
			   struct binding *b, struct err *e)
{
	bool empty = d->kind == DOC_SCALAR && d->text[0] == '\0';
	struct slice user = S("");

	if (!empty && field_text(d, FORMAT_LEN, &user, e) < 0)
		return -1;
	if (slice_has(user, ':')) /* RFC 7617, section 2 */
		return doc_fail(
			d, e,
			"give the user's name alone, with no colon; the secret is the password");
	b->basic_user = arena_str(arena, user);
	return 0;
}

static int read_binding(const struct doc *d, struct arena *arena,
			struct binding *b, struct err *e)
{
	static const char *const keys[] = {"header_name",
					   "credential_reference_id", "format",
					   "basic_user", NULL};
	const struct doc *header = NULL, *reference = NULL;
	const struct doc *format = doc_get(d, "format");
	const struct doc *user = doc_get(d, "basic_user");

	if (field_map(d, keys, e) < 0 ||
	    doc_require(d, "header_name", &header, e) < 0 ||
	    doc_require(d, "credential_reference_id", &reference, e) < 0 ||
	    read_header(header, arena, b, e) < 0 ||
	    read_reference(reference, arena, b, e) < 0)
		return -1;
	b->prefix = b->suffix = "";
	if (format != NULL && user != NULL)
		return doc_fail(d, e, "give format or basic_user, not both");
	if (format != NULL)
		return read_format(format, arena, b, e);
	return user != NULL ? read_basic_user(user, arena, b, e) : 0;
}

static int compare_headers(const void *a, const void *b)
{
	return strcmp(((const struct binding *)a)->header,
		      ((const struct binding *)b)->header);
}

static int read_bindings(const struct doc *d, struct arena *arena,
			 struct credential_rule *r, struct err *e)
{
	struct host *host = arena_alloc(arena, 1, sizeof(*host));

	if (field_list(d, e) < 0 || host_parse(r->where.text, host, e) < 0)
		return -1;
	struct binding *all = arena_alloc(arena, d->count, sizeof(*all));

	for (const struct doc *n = d->first; n != NULL; n = n->next) {
		struct binding *b = &all[r->nbindings++];

		*b = (struct binding){.rule_id = r->id, .host = host};
		if (read_binding(n, arena, b, e) < 0)
			return -1;
	}
	qsort(all, r->nbindings, sizeof(*all), compare_headers);
	for (size_t i = 1; i < r->nbindings; i++)
		if (compare_headers(&all[i - 1], &all[i]) == 0)
			return doc_fail(d, e, "\"%s\" is bound twice; keep one",
					all[i].header);
	r->bindings = all;
	return 0;
}

static int read_destination(const struct doc *d, struct arena *arena,
			    struct selector *s, struct err *e)
{
	static const char *const keys[] = {"exact_host", "port", "path_prefix",
					   NULL};
	static const uint16_t https = PORT_HTTPS;
	const struct doc *host = NULL;

	s->ports = (struct ports){&https, 1};
	if (field_map(d, keys, e) < 0 ||
	    doc_require(d, "exact_host", &host, e) < 0)
		return -1;
	if (slice_has(slice_str(host->text), '*'))
		return doc_fail(
			host, e,
			"a credential goes to one exact host; write a rule for each");
	if (field_host(host, SELECT_DOMAIN, arena, s, e) < 0 ||
	    field_port(d, arena, &s->ports, e) < 0)
		return -1;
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

static int read_placeholders(const struct doc *d, struct arena *arena,
			     struct credential_rule *r, struct err *e)
{
	if (doc_list(d, e) < 0)
		return -1;
	r->placeholders = arena_alloc(arena, d->count, sizeof(char *));
	for (const struct doc *n = d->first; n != NULL; n = n->next) {
		struct slice name;

		if (field_text(n, NAME_LEN, &name, e) < 0)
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
					   "supported_http_methods",
					   "placeholder_env",
					   "foreign_credentials",
					   NULL};
	const struct doc *id = NULL, *destination = NULL;
	const struct doc *bindings = NULL, *methods = NULL;
	struct credential_rule *r = policy_append_rule(p);
	struct arena *arena = &p->arena;
	struct slice text;

	if (field_map(d, keys, e) < 0 ||
	    doc_require(d, "rule_id", &id, e) < 0 ||
	    doc_require(d, "destination", &destination, e) < 0 ||
	    doc_require(d, "credential_header_bindings", &bindings, e) < 0 ||
	    doc_require(d, "supported_http_methods", &methods, e) < 0 ||
	    field_text(id, RULE_ID_LEN, &text, e) < 0)
		return -1;
	r->id = arena_str(arena, text);
	r->where.line = d->line;
	if (read_destination(destination, arena, &r->where, e) < 0 ||
	    read_bindings(bindings, arena, r, e) < 0 ||
	    field_methods(methods, check_method, arena, &r->where.methods, e) <
		    0)
		return -1;
	return read_options(d, arena, r, e);
}
