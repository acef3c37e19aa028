#include "builder/dockerfile/expand.h"

#include "base/mem.h"

#define NESTING_MAX 16

struct expander {
	const struct scope *scope;
	struct reader in;
	bool in_document;
	unsigned depth;
	struct err *e;
};

static size_t find_variable(const struct strings *list, struct slice name)
{
	size_t i = 0;

	for (; i < list->n; i++) {
		struct slice entry = slice_str(list->items[i]);

		if (slice_eq(slice_cut(&entry, '='), name))
			break;
	}
	return i;
}

const char *variables_get(const struct strings *list, struct slice name)
{
	size_t i = find_variable(list, name);
	const char *equals = i < list->n ? strchr(list->items[i], '=') : NULL;

	return equals != NULL ? equals + 1 : NULL;
}

void variables_set(struct strings *list, struct arena *a, struct slice name,
		   const char *value)
{
	AUTO(freep) char *entry = xasprintf("%.*s=%s", SLICE_FMT(name), value);
	size_t i = find_variable(list, name);

	if (i < list->n)
		list->items[i] = arena_str(a, slice_str(entry));
	else
		strings_add(list, a, slice_str(entry));
}

static bool next_is(const struct expander *x, const char *set)
{
	return rd_more(&x->in) && slice_has(slice_str(set), x->in.rest.ptr[0]);
}

static bool skip_if(struct expander *x, const char *set)
{
	return next_is(x, set) && rd_u8(&x->in) != 0;
}

static struct slice take_name(struct expander *x)
{
	struct slice s = x->in.rest;
	size_t n = 0;

	while (n < s.len && (ascii_is_alnum(s.ptr[n]) || s.ptr[n] == '_'))
		n++;
	return rd_take(&x->in, n);
}

static const char *look_up(const struct expander *x, struct slice name)
{
	const char *value = variables_get(x->scope->env, name);

	if (value == NULL)
		value = variables_get(x->scope->args, name);
	*x->scope->spent += slice_str(value).len;
	return value;
}

static int expand_until(struct expander *x, uint8_t end, struct buf *out);

/* What follows "${NAME". */
/* NOLINTNEXTLINE(misc-no-recursion): at most NESTING_MAX deep */
static int expand_modified(struct expander *x, struct slice name,
			   struct buf *out)
{
	AUTO(buf_fini) struct buf word = buf_new(EXPANSION_MAX);
	const char *value = look_up(x, name);
	bool empty_is_unset = skip_if(x, ":");
	bool set = value != NULL && (value[0] != '\0' || !empty_is_unset);

	if (name.len == 0 || !next_is(x, "-+?"))
		return err_set(
			x->e, ERR_INVALID,
			"after ${%.*s only }, :-, :+ and :? are supported",
			SLICE_FMT(name));

	uint8_t modifier = rd_u8(&x->in);
	if (expand_until(x, '}', &word) < 0)
		return -1;
	if (modifier == '?' && !set)
		return err_set(x->e, ERR_INVALID, "%.*s is not set: %.*s",
			       SLICE_FMT(name), SLICE_FMT(buf_slice(&word)));
	if (set == (modifier == '+'))
		buf_put(out, buf_slice(&word));
	else if (set)
		buf_str(out, value);
	return 0;
}

/* What follows "$". */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int expand_variable(struct expander *x, struct buf *out)
{
	bool braced = skip_if(x, "{");
	struct slice name = take_name(x);

	if (braced && (name.len == 0 || !skip_if(x, "}")))
		return expand_modified(x, name, out);
	buf_put(out, name.len > 0 ? slice_str(look_up(x, name)) : S("$"));
	return 0;
}

static void expand_escape(struct expander *x, uint8_t end, struct buf *out)
{
	char escape = x->scope->escape;
	const char special[] = {'$', escape, x->in_document ? '$' : '"', '\0'};

	if ((end == '"' || x->in_document) && !next_is(x, special))
		buf_u8(out, (uint8_t)escape);
	else if (rd_more(&x->in))
		buf_u8(out, rd_u8(&x->in));
}

static int expand_single_quotes(struct expander *x, struct buf *out)
{
	buf_put(out, rd_take(&x->in, slice_find(x->in.rest, '\'')));
	return skip_if(x, "'")
		       ? 0
		       : err_set(x->e, ERR_INVALID, "a closing ' is missing");
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int expand_one(struct expander *x, uint8_t c, uint8_t end,
		      struct buf *out)
{
	bool quotes_count = end != '"' && !x->in_document;

	if (c == '$')
		return expand_variable(x, out);
	if (c == '"' && quotes_count)
		return expand_until(x, '"', out);
	if (c == '\'' && quotes_count)
		return expand_single_quotes(x, out);
	if (c == (uint8_t)x->scope->escape)
		expand_escape(x, end, out);
	else
		buf_u8(out, c);
	return 0;
}

/* Up to and past the end, which is 0 for that of the input. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int expand_until(struct expander *x, uint8_t end, struct buf *out)
{
	bool ended = false;

	if (++x->depth > NESTING_MAX)
		return err_set(x->e, ERR_LIMIT, "variables nest too deeply");
	while (!ended && rd_more(&x->in)) {
		uint8_t c = rd_u8(&x->in);

		ended = c == end;
		if (!ended && expand_one(x, c, end, out) < 0)
			return -1;
		if (*x->scope->spent > EXPANSION_TOTAL_MAX)
			return err_set(
				x->e, ERR_LIMIT,
				"variables expand to over %zu MiB in all",
				EXPANSION_TOTAL_MAX / MIB);
	}
	x->depth--;
	if (!ended && end != 0)
		return err_set(x->e, ERR_INVALID, "a closing %c is missing",
			       end);
	if (out->bad)
		return err_set(x->e, ERR_LIMIT, "it expands to over %zu bytes",
			       EXPANSION_MAX);
	return 0;
}

static int expand(struct expander *x, const char **out)
{
	AUTO(buf_fini) struct buf text = buf_new(EXPANSION_MAX);

	if (expand_until(x, 0, &text) < 0)
		return -1;
	*out = arena_str(x->scope->arena, buf_slice(&text));
	return 0;
}

int expand_word(const struct scope *s, struct slice word, const char **out,
		struct err *e)
{
	return expand(&(struct expander){s, rd_new(word), .e = e}, out);
}

int expand_document(const struct scope *s, struct slice body, const char **out,
		    struct err *e)
{
	return expand(&(struct expander){s, rd_new(body), true, .e = e}, out);
}
