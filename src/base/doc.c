/* Reads values out of a document's tree, and says where one is wrong. */
#include "base/doc.h"

#include <inttypes.h>

#include "base/buf.h"
#include "base/doc_text.h"
#include "base/nearest.h"

#define QUOTE_MAX 64 /* of a key or a value, in an error */
#define PLACE_MAX 256

/* A missing space makes a key of "proxy:http://me:password@host". */
static struct slice quotable(const char *text)
{
	size_t len = QUOTE_MAX;

	if (strchr(text, '@') != NULL || strstr(text, "://") != NULL)
		len = MIN(len, strcspn(text, ":=@") + 1);
	return slice_head(slice_str(text), len);
}

static size_t index_in_parent(const struct doc *d)
{
	size_t index = 0;

	for (const struct doc *n = d->parent->first; n != d; n = n->next)
		index++;
	return index;
}

static void put_path(struct buf *out, const struct doc *d)
{
	const struct doc *steps[DOC_DEPTH_MAX + 1];
	size_t n = 0;

	for (; d->parent != NULL && n < ARRAY_LEN(steps); d = d->parent)
		steps[n++] = d;
	while (n > 0) {
		d = steps[--n];
		if (d->key == NULL)
			buf_printf(out, "[%zu]", index_in_parent(d));
		else
			buf_printf(out, "%s%.*s", buf_len(out) > 0 ? "." : "",
				   SLICE_FMT(quotable(d->key)));
	}
}

void doc_locate(const struct doc *d, struct err *e)
{
	uint8_t room[PLACE_MAX];
	struct buf path = buf_over(room, sizeof(room));

	put_path(&path, d);
	if (buf_len(&path) > 0)
		err_prefix(e, "%.*s", SLICE_FMT(buf_slice(&path)));
	err_prefix(e, "line %u", d->line);
}

static int check_debris(const struct doc *d, const char *text, struct err *e)
{
	const char *debris = doc_text_debris(slice_str(text));

	return debris != NULL ? doc_fail(d, e, "%s", debris) : 0;
}

static int expect(const struct doc *d, enum doc_kind kind, struct err *e)
{
	static const char *const names[] = {
		[DOC_NULL] = "nothing",
		[DOC_SCALAR] = "a single value",
		[DOC_LIST] = "a list",
		[DOC_MAP] = "keys and values",
	};
	static const char *const examples[] = {
		[DOC_SCALAR] = "",
		[DOC_LIST] = ", as in [a, b]",
		[DOC_MAP] = ", as in {key: value}",
	};

	if (d->kind == kind)
		return 0;
	if (check_debris(d, d->text, e) < 0)
		return -1;
	return doc_fail(d, e, "expected %s%s, but found %s", names[kind],
			examples[kind], names[d->kind]);
}

const struct doc *doc_get(const struct doc *map, const char *key)
{
	for (const struct doc *n = doc_first(map); n != NULL; n = n->next)
		if (n->key != NULL && strcmp(n->key, key) == 0)
			return n->kind != DOC_NULL ? n : NULL;
	return NULL;
}

static int not_among(const struct doc *d, const char *what, const char *typed,
		     const char *const *words, struct err *e)
{
	AUTO(buf_fini) struct buf all = buf_new(sizeof(e->text));
	struct nearest near = nearest_to(slice_str(typed));

	if (check_debris(d, typed, e) < 0)
		return -1;
	for (size_t i = 0; words[i] != NULL; i++) {
		nearest_offer(&near, words[i]);
		buf_printf(&all, "%s%s", i > 0 ? ", " : "", words[i]);
	}
	if (near.best != NULL)
		return doc_fail(d, e,
				"unknown %s \"%.*s\"; did you mean \"%s\"?",
				what, SLICE_FMT(quotable(typed)), near.best);
	return doc_fail(d, e, "unknown %s \"%.*s\"; expected one of: %.*s",
			what, SLICE_FMT(quotable(typed)),
			SLICE_FMT(buf_slice(&all)));
}

const struct doc *doc_stray(const struct doc *map, const char *const *keys)
{
	if (map->kind != DOC_MAP)
		return NULL;
	for (const struct doc *n = map->first; n != NULL; n = n->next) {
		size_t i = 0;

		while (keys[i] != NULL && strcmp(keys[i], n->key) != 0)
			i++;
		if (keys[i] == NULL)
			return n;
	}
	return NULL;
}

int doc_map(const struct doc *d, const char *const *keys, struct err *e)
{
	const struct doc *stray = doc_stray(d, keys);

	if (stray != NULL)
		return not_among(stray, "key", stray->key, keys, e);
	return expect(d, DOC_MAP, e);
}

int doc_require(const struct doc *map, const char *key, const struct doc **out,
		struct err *e)
{
	*out = doc_get(map, key);
	if (*out == NULL)
		return doc_fail(map, e, "\"%s\" is required; add it", key);
	return 0;
}

int doc_list(const struct doc *d, struct err *e)
{
	return expect(d, DOC_LIST, e);
}

int doc_string(const struct doc *d, const char **out, struct err *e)
{
	if (expect(d, DOC_SCALAR, e) < 0)
		return -1;
	*out = d->text;
	return 0;
}

int doc_plain(const struct doc *d, const char **out, struct err *e)
{
	return doc_string(d, out, e) < 0 ? -1 : check_debris(d, *out, e);
}

static struct slice trimmed(const struct doc *d)
{
	return slice_trim(slice_str(d->text));
}

int doc_uint(const struct doc *d, uint64_t min, uint64_t max, uint64_t *out,
	     struct err *e)
{
	if (expect(d, DOC_SCALAR, e) < 0 || check_debris(d, d->text, e) < 0)
		return -1;
	struct slice digits = trimmed(d);

	/* Tools that know only floating point write 443.0. */
	if (slice_ends(digits, S(".0")))
		digits.len -= 2;
	/* Some readers of YAML take 0443 for octal. */
	bool padded = digits.len > 1 && digits.ptr[0] == '0';
	if (padded || !slice_to_u64(digits, max, out) || *out < min)
		return doc_fail(
			d, e,
			"\"%.*s\" is not a plain whole number from %" PRIu64
			" to %" PRIu64,
			SLICE_FMT(quotable(d->text)), min, max);
	return 0;
}

int doc_choice(const struct doc *d, const char *const *words, struct err *e)
{
	if (expect(d, DOC_SCALAR, e) < 0)
		return -1;
	for (int i = 0; words[i] != NULL; i++)
		if (slice_eq_nocase(trimmed(d), slice_str(words[i])))
			return i;
	return not_among(d, "value", d->text, words, e);
}

int doc_bool(const struct doc *d, bool *out, struct err *e)
{
	static const char *const words[] = {"on",  "off", "true", "false",
					    "yes", "no",  NULL};
	int index = doc_choice(d, words, e);

	if (index < 0)
		return -1;
	*out = index % 2 == 0;
	return 0;
}
