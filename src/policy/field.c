#include "policy/field.h"

#include <stdlib.h>

#include "base/nearest.h"
#include "base/text.h"
#include "policy/path.h"

#define METHOD_LEN 32

/* A slip of indentation gives a key to the wrong parent. */
static const char *home_of(const char *key)
{
	static const struct {
		const char *keys, *home;
	} homes[] = {
		{"version egress tls_interception tls_interception_exemptions network_credential_rules",
		 "at the top level"},
		{"default_action allow deny refusal", "under egress"},
		{"rule_id destination credential_header_bindings credential_query_bindings client_certificate aws_sigv4 postgres smtp supported_http_methods placeholder_env foreign_credentials",
		 "directly in a credential rule"},
		{"exact_host wildcard_host",
		 "under a credential rule's destination"},
		{"path_prefix",
		 "in an allow or deny entry, or under a credential rule's destination"},
		{"header_name credential_reference_id format basic_user",
		 "in an entry of credential_header_bindings"},
	};

	for (size_t i = 0; i < ARRAY_LEN(homes); i++)
		for (struct slice rest = slice_str(homes[i].keys);
		     rest.len > 0;)
			if (slice_eq(slice_cut(&rest, ' '), slice_str(key)))
				return homes[i].home;
	return NULL;
}

int field_map(const struct doc *d, const char *const *keys, struct err *e)
{
	const struct doc *stray = doc_stray(d, keys);
	const char *home = stray != NULL ? home_of(stray->key) : NULL;

	if (home != NULL)
		return doc_fail(
			stray, e,
			"unknown key here; it belongs %s, so check its indentation",
			home);
	return doc_map(d, keys, e);
}

int field_optional(const struct doc *map, const char *key,
		   const struct doc **out, struct err *e)
{
	for (const struct doc *n = doc_first(map); n != NULL; n = n->next)
		if (n->kind == DOC_NULL && n->text[0] == '\0' &&
		    strcmp(n->key, key) == 0)
			return doc_fail(
				n, e,
				"has no value; give one, or remove the key");
	*out = doc_get(map, key);
	return 0;
}

int field_list(const struct doc *d, struct err *e)
{
	if (doc_list(d, e) < 0)
		return -1;
	if (d->count == 0)
		return doc_fail(d, e, "the list is empty; give at least one");
	return 0;
}

static bool is_printable(const char *text)
{
	AUTO(buf_fini) struct buf shown = buf_new(strlen(text));

	text_printable(&shown, slice_str(text)); /* an escape would not fit */
	/* YAML takes these two as escapes, but would not read them back. */
	return !shown.bad && strstr(text, "\ufffe") == NULL &&
	       strstr(text, "\uffff") == NULL;
}

int field_text(const struct doc *d, size_t max, struct slice *out,
	       struct err *e)
{
	const char *text = NULL;

	if (doc_plain(d, &text, e) < 0)
		return -1;
	*out = slice_of(text, strlen(text));
	if (out->len == 0 || out->len > max)
		return doc_fail(d, e, "must be from 1 to %zu bytes long", max);
	if (!is_printable(text))
		return doc_fail(
			d, e,
			"holds a line end or a control character; remove it");
	return 0;
}

bool field_is_word(struct slice s, const char *others)
{
	for (size_t i = 0; i < s.len; i++) {
		uint8_t c = ascii_lower(s.ptr[i]);

		if ((c < 'a' || c > 'z') && (c < '0' || c > '9') &&
		    !slice_has(slice_str(others), c))
			return false;
	}
	return true;
}

const char *field_lower(struct arena *arena, struct slice s)
{
	char *copy = arena_str(arena, s);

	for (size_t i = 0; i < s.len; i++)
		copy[i] = (char)ascii_lower(s.ptr[i]);
	return copy;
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

int field_reference(const struct doc *map, struct arena *arena,
		    const char **out, struct err *e)
{
	const struct doc *d = NULL;
	struct slice name;

	if (doc_require(map, "credential_reference_id", &d, e) < 0 ||
	    field_text(d, FIELD_NAME_LEN, &name, e) < 0)
		return -1;
	if (!field_is_word(name, "_-.") ||
	    !field_is_word(slice_head(name, 1), "_"))
		return doc_fail(
			d, e,
			"expected a secret's name or UUID, as `airlock secret list` shows them");
	*out = is_uuid(name) ? field_lower(arena, name)
			     : arena_str(arena, name);
	return 0;
}

int field_host(const struct doc *d, enum selector_kind kind,
	       struct arena *arena, struct selector *out, struct err *e)
{
	const char *text = NULL;

	if (doc_plain(d, &text, e) < 0)
		return -1;
	if (selector_parse(kind, slice_str(text), arena, out, e) < 0)
		return doc_wrap(d, e);
	return 0;
}

/* Sorts, drops repeats, and returns how many are left. */
static size_t sort_unique(void *array, size_t count, size_t size,
			  int (*compare)(const void *, const void *))
{
	uint8_t *items = array;
	size_t kept = 0;

	qsort(items, count, size, compare);
	for (size_t i = 0; i < count; i++)
		if (kept == 0 ||
		    compare(items + (kept - 1) * size, items + i * size) != 0)
			memmove(items + kept++ * size, items + i * size, size);
	return kept;
}

static int compare_ports(const void *a, const void *b)
{
	return *(const uint16_t *)a - *(const uint16_t *)b;
}

/* Reads first and the count - 1 nodes after it. */
static int read_ports(const struct doc *first, size_t count,
		      struct arena *arena, struct ports *out, struct err *e)
{
	uint16_t *items = arena_alloc(arena, count, sizeof(*items));

	for (size_t i = 0; i < count; i++, first = first->next) {
		uint64_t port = 0;

		if (doc_uint(first, 1, UINT16_MAX, &port, e) < 0)
			return -1;
		items[i] = (uint16_t)port;
	}
	out->items = items;
	out->count = sort_unique(items, count, sizeof(*items), compare_ports);
	return 0;
}

int field_port(const struct doc *map, struct arena *arena, struct ports *out,
	       struct err *e)
{
	const struct doc *d = NULL;

	if (field_optional(map, "port", &d, e) < 0)
		return -1;
	return d != NULL ? read_ports(d, 1, arena, out, e) : 0;
}

int field_ports(const struct doc *map, struct arena *arena, struct ports *out,
		struct err *e)
{
	const struct doc *d = NULL;

	if (field_optional(map, "ports", &d, e) < 0)
		return -1;
	if (d == NULL)
		return 0;
	if (field_list(d, e) < 0)
		return -1;
	return read_ports(d->first, d->count, arena, out, e);
}

int field_path_prefix(const struct doc *map, struct arena *arena,
		      struct slice *out, struct err *e)
{
	const struct doc *d = NULL;
	struct slice text;
	struct path path;

	if (field_optional(map, "path_prefix", &d, e) < 0)
		return -1;
	if (d == NULL)
		return 0;
	if (field_text(d, PATH_SAFE_MAX, &text, e) < 0)
		return -1;
	path_read(text, &path);
	if (!path_is_safe(&path) || slice_has(text, '?') ||
	    slice_has(text, '%'))
		return doc_fail(
			d, e,
			"write a plain path such as /v1/items: it starts with /, and has no \\, ?, #, %%, //, or . or .. segment");
	*out = arena_copy(arena, text);
	return 0;
}

/* The three that the format began with keep their order, ahead of the rest. */
static size_t method_rank(struct slice method)
{
	static const struct slice first[] = {S_INIT("GET"), S_INIT("POST"),
					     S_INIT("HEAD")};
	size_t rank = 0;

	while (rank < ARRAY_LEN(first) && !slice_eq(method, first[rank]))
		rank++;
	return rank;
}

static int compare_methods(const void *left, const void *right)
{
	const struct slice *a = left, *b = right;

	if (method_rank(*a) != method_rank(*b))
		return method_rank(*a) < method_rank(*b) ? -1 : 1;
	return strcmp((const char *)a->ptr, (const char *)b->ptr);
}

static int read_method(const struct doc *d, struct slice *out, struct err *e)
{
	if (field_text(d, METHOD_LEN, out, e) < 0)
		return -1;
	if (!field_is_word(*out, "-_") || slice_eq_nocase(*out, S("ALL")) ||
	    slice_eq_nocase(*out, S("ANY")))
		return doc_fail(
			d, e,
			"\"%s\" is not a method; list each one, as in [GET, POST]",
			d->text);
	for (size_t i = 0; i < out->len; i++)
		if (out->ptr[i] >= 'a' && out->ptr[i] <= 'z')
			return doc_fail(d, e, "write \"%s\" in upper case",
					d->text);
	return 0;
}

int field_methods(const struct doc *d,
		  int (*check)(const struct doc *method, struct err *e),
		  struct arena *arena, struct methods *out, struct err *e)
{
	size_t count = 0;

	if (field_list(d, e) < 0)
		return -1;
	struct slice *items = arena_alloc(arena, d->count, sizeof(*items));

	for (const struct doc *n = d->first; n != NULL; n = n->next) {
		struct slice method;

		if (read_method(n, &method, e) < 0 || check(n, e) < 0)
			return -1;
		items[count++] = arena_copy(arena, method);
	}
	out->items = items;
	out->count = sort_unique(items, count, sizeof(*items), compare_methods);
	return 0;
}

const char *field_method_meant(struct slice method)
{
	static const char *const usual[] = {"GET",   "HEAD",   "POST",
					    "PUT",   "PATCH",  "DELETE",
					    "TRACE", "OPTIONS"};
	struct nearest near = nearest_to(method);

	for (size_t i = 0; i < ARRAY_LEN(usual); i++)
		nearest_offer(&near, usual[i]);
	return near.distance == 1 ? near.best : NULL;
}

bool field_is_pattern(struct slice path_prefix)
{
	return slice_has(path_prefix, '*') || slice_has(path_prefix, '{');
}
