/* Builds the tree from libyaml's events. JSON is read as YAML's flow style. */
#include <search.h>
#include <yaml.h>

#include "base/doc.h"
#include "base/doc_text.h"

#define ANCHORS_MAX 256

struct anchor {
	const char *name;
	const struct doc *node;
};

/* A list or map whose end has not come yet. */
struct open {
	struct doc *node;
	struct doc **tail;
	struct doc *keyed; /* in a map, the child that awaits its value */
	void *keys;	   /* a tsearch() tree of the children */
};

struct builder {
	struct arena *arena;
	struct doc *root;
	struct open open[DOC_DEPTH_MAX];
	size_t depth;
	struct anchor anchors[ANCHORS_MAX];
	size_t nanchors;
	size_t nodes, bytes;
	unsigned line; /* of the event in hand */
};

static int refuse(const struct builder *b, const char *why, struct err *e)
{
	return err_set(e, ERR_INVALID, "line %u: %s", b->line, why);
}

static int check_size(const struct builder *b, size_t depth, struct err *e)
{
	if (depth > DOC_DEPTH_MAX)
		return err_set(e, ERR_LIMIT,
			       "line %u: nested more than %d levels deep",
			       b->line, DOC_DEPTH_MAX);
	if (b->nodes > DOC_NODES_MAX || b->bytes > DOC_TEXT_MAX)
		return err_set(
			e, ERR_LIMIT,
			"line %u: more than %d values or %zu bytes, counting each use of an alias",
			b->line, DOC_NODES_MAX, DOC_TEXT_MAX);
	return 0;
}

static struct doc *node_new(struct builder *b, struct doc *parent)
{
	struct doc *d = arena_alloc(b->arena, 1, sizeof(*d));

	d->line = b->line;
	d->parent = parent;
	d->text = "";
	b->nodes++;
	return d;
}

static struct open *innermost(struct builder *b)
{
	return b->depth > 0 ? &b->open[b->depth - 1] : NULL;
}

static struct doc *append(struct builder *b, struct open *o)
{
	struct doc *d = node_new(b, o->node);

	*o->tail = d;
	o->tail = &d->next;
	o->node->count++;
	return d;
}

static bool expects_key(struct builder *b)
{
	const struct open *o = innermost(b);

	return o != NULL && o->node->kind == DOC_MAP && o->keyed == NULL;
}

static int compare_keys(const void *a, const void *b)
{
	return strcmp(((const struct doc *)a)->key,
		      ((const struct doc *)b)->key);
}

static int scalar_text(struct builder *b, const yaml_event_t *ev,
		       const char **out, struct err *e)
{
	struct slice text =
		slice_of(ev->data.scalar.value, ev->data.scalar.length);

	if (slice_has(text, '\0'))
		return refuse(b, "text may not hold a NUL", e);
	b->bytes += text.len;
	*out = arena_str(b->arena, text);
	return 0;
}

static int add_key(struct builder *b, const yaml_event_t *ev, struct err *e)
{
	struct open *o = innermost(b);

	if (ev->type != YAML_SCALAR_EVENT)
		return refuse(b, "a key must be plain text", e);
	o->keyed = append(b, o);
	if (scalar_text(b, ev, &o->keyed->key, e) < 0)
		return -1;

	struct doc *const *first = tsearch(o->keyed, &o->keys, compare_keys);
	REQUIRE(first != NULL);
	if (*first != o->keyed)
		return doc_fail(
			o->keyed, e,
			"duplicate key, first on line %u; merge the two",
			(*first)->line);
	return 0;
}

/* The node for the value that starts now. */
static struct doc *next_value(struct builder *b)
{
	struct open *o = innermost(b);

	if (o == NULL)
		return b->root = node_new(b, NULL);
	return o->keyed != NULL ? TAKE(o->keyed) : append(b, o);
}

static int note_properties(struct builder *b, const struct doc *d,
			   const yaml_char_t *anchor, const yaml_char_t *tag,
			   struct err *e)
{
	if (tag != NULL)
		return refuse(
			b,
			"YAML tags are not supported; quote a value that starts with !",
			e);
	if (anchor == NULL)
		return 0;
	if (b->nanchors == ANCHORS_MAX)
		return err_set(e, ERR_LIMIT, "line %u: more than %d anchors",
			       b->line, ANCHORS_MAX);
	b->anchors[b->nanchors++] = (struct anchor){
		arena_str(b->arena, slice_str((const char *)anchor)), d};
	return 0;
}

static bool spells_null(const char *text)
{
	static const char *const nulls[] = {"", "~", "null", "Null", "NULL"};

	for (size_t i = 0; i < ARRAY_LEN(nulls); i++)
		if (strcmp(text, nulls[i]) == 0)
			return true;
	return false;
}

static int add_scalar(struct builder *b, const yaml_event_t *ev, struct err *e)
{
	struct doc *d = next_value(b);

	if (scalar_text(b, ev, &d->text, e) < 0)
		return -1;
	if (ev->data.scalar.style != YAML_PLAIN_SCALAR_STYLE ||
	    !spells_null(d->text))
		d->kind = DOC_SCALAR;
	return note_properties(b, d, ev->data.scalar.anchor,
			       ev->data.scalar.tag, e);
}

static int open_node(struct builder *b, enum doc_kind kind,
		     const yaml_char_t *anchor, const yaml_char_t *tag,
		     struct err *e)
{
	if (check_size(b, b->depth + 1, e) < 0)
		return -1;
	struct doc *d = next_value(b);

	d->kind = kind;
	b->open[b->depth++] = (struct open){.node = d, .tail = &d->first};
	return note_properties(b, d, anchor, tag, e);
}

static void keep_node(UNUSED void *node)
{
}

static void close_node(struct builder *b)
{
	REQUIRE(b->depth > 0);
	tdestroy(b->open[--b->depth].keys, keep_node);
}

/* An alias is a copy, so that limits count it and each node has one path. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than DOC_DEPTH_MAX
static int copy_node(struct builder *b, struct doc *to, const struct doc *from,
		     size_t depth, struct err *e)
{
	struct open o = {.node = to, .tail = &to->first};

	to->kind = from->kind;
	to->text = from->text;
	b->bytes += slice_str(from->text).len + slice_str(from->key).len;
	if (check_size(b, depth + (from->kind >= DOC_LIST), e) < 0)
		return -1;
	for (const struct doc *n = from->first; n != NULL; n = n->next) {
		struct doc *child = append(b, &o);

		child->key = n->key;
		child->line = n->line;
		if (copy_node(b, child, n, depth + 1, e) < 0)
			return -1;
	}
	return 0;
}

static int add_alias(struct builder *b, const char *name, struct err *e)
{
	const struct doc *target = NULL;

	for (size_t i = 0; i < b->nanchors; i++)
		if (strcmp(b->anchors[i].name, name) == 0)
			target = b->anchors[i].node;
	if (target == NULL)
		return refuse(
			b, "no such anchor; quote a value that starts with *",
			e);
	for (size_t i = 0; i < b->depth; i++)
		if (b->open[i].node == target)
			return refuse(
				b, "an alias may not lie inside its own anchor",
				e);
	return copy_node(b, next_value(b), target, b->depth, e);
}

/* A stray --- at the end starts a document that holds nothing. */
static bool is_empty_scalar(const yaml_event_t *ev)
{
	return ev->type == YAML_SCALAR_EVENT && ev->data.scalar.length == 0;
}

static int add_value(struct builder *b, const yaml_event_t *ev, struct err *e)
{
	if (b->depth == 0 && b->root != NULL)
		return is_empty_scalar(ev)
			       ? 0
			       : refuse(b,
					"a second document starts here; only one is allowed",
					e);
	if (expects_key(b))
		return add_key(b, ev, e);
	if (ev->type == YAML_SCALAR_EVENT)
		return add_scalar(b, ev, e);
	if (ev->type == YAML_ALIAS_EVENT)
		return add_alias(b, (const char *)ev->data.alias.anchor, e);
	if (ev->type == YAML_SEQUENCE_START_EVENT)
		return open_node(b, DOC_LIST, ev->data.sequence_start.anchor,
				 ev->data.sequence_start.tag, e);
	return open_node(b, DOC_MAP, ev->data.mapping_start.anchor,
			 ev->data.mapping_start.tag, e);
}

static int on_event(struct builder *b, const yaml_event_t *ev, struct err *e)
{
	b->line = (unsigned)ev->start_mark.line + 1;
	switch (ev->type) {
	case YAML_SCALAR_EVENT:
	case YAML_ALIAS_EVENT:
	case YAML_SEQUENCE_START_EVENT:
	case YAML_MAPPING_START_EVENT:
		if (add_value(b, ev, e) < 0)
			return -1;
		return check_size(b, b->depth, e);
	case YAML_SEQUENCE_END_EVENT:
	case YAML_MAPPING_END_EVENT:
		close_node(b);
		return 0;
	default:
		return 0;
	}
}

/* The remedy for the usual cause of what libyaml reports. */
static const char *syntax_hint(const yaml_parser_t *y, const char *problem)
{
	static const struct {
		const char *seen, *hint;
	} hints[] = {
		{"scanning an alias", "quote a value that starts with *"},
		{"quoted scalar", "check its quotes and backslashes"},
		{"expected ','", "look for a missing comma, quote or bracket"},
		{"flow node", "look for a stray comma or a missing bracket"},
		{"document start", "remove what follows the document's end"},
		{"cannot start any token",
		 "quote the value, and indent with spaces"},
		{"UTF-8", "save the file as UTF-8"},
		{"control characters",
		 "remove it, and save the file as UTF-8 text"},
	};

	for (size_t i = 0; i < ARRAY_LEN(hints); i++)
		if (strstr(problem, hints[i].seen) != NULL ||
		    (y->context != NULL &&
		     strstr(y->context, hints[i].seen) != NULL))
			return hints[i].hint;
	return "check the indentation, and that each key ends in \": \"";
}

static int syntax_error(const yaml_parser_t *y, struct slice text,
			struct err *e)
{
	const char *problem = y->problem != NULL ? y->problem : "unreadable";
	const char *hint = syntax_hint(y, problem);
	size_t line = y->problem_mark.line + 1;

	if (y->error == YAML_READER_ERROR)
		line = doc_text_line(text, y->problem_offset);
	/* Debris often trips the parser only on the following line. */
	for (size_t n = MAX(line - 1, 1); n <= line; n++) {
		struct slice rest = doc_text_at_line(text, n);
		const char *debris = doc_text_debris(slice_cut(&rest, '#'));

		if (debris != NULL && y->error != YAML_READER_ERROR)
			return err_set(e, ERR_INVALID, "line %zu: %s", n,
				       debris);
	}
	if (y->context != NULL && y->context_mark.line + 1 != line)
		return err_set(e, ERR_INVALID,
			       "line %zu: %s %s from line %zu; %s", line,
			       problem, y->context, y->context_mark.line + 1,
			       hint);
	return err_set(e, ERR_INVALID, "line %zu: %s; %s", line, problem, hint);
}

static int read_events(struct builder *b, struct slice text, struct err *e)
{
	AUTO(yaml_parser_delete) yaml_parser_t y = {0};

	REQUIRE(yaml_parser_initialize(&y));
	yaml_parser_set_encoding(&y, YAML_UTF8_ENCODING);
	yaml_parser_set_input_string(&y, text.len > 0 ? text.ptr : S("").ptr,
				     text.len);
	for (;;) {
		AUTO(yaml_event_delete) yaml_event_t ev = {0};

		if (!yaml_parser_parse(&y, &ev))
			return syntax_error(&y, text, e);
		if (ev.type == YAML_STREAM_END_EVENT)
			return 0;
		if (on_event(b, &ev, e) < 0)
			return -1;
	}
}

static int build(struct slice text, struct arena *arena, const struct doc **out,
		 struct err *e)
{
	struct builder b = {.arena = arena, .line = 1};
	int result = read_events(&b, text, e);

	while (b.depth > 0)
		close_node(&b);
	if (result == 0)
		*out = b.root != NULL ? b.root : node_new(&b, NULL);
	return result;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than DOC_DEPTH_MAX
static bool same_tree(const struct doc *a, const struct doc *b)
{
	if (a->kind != b->kind || a->count != b->count ||
	    !slice_eq(slice_str(a->key), slice_str(b->key)) ||
	    !slice_eq(slice_str(a->text), slice_str(b->text)))
		return false;
	for (a = a->first, b = b->first; a != NULL; a = a->next, b = b->next)
		if (!same_tree(a, b))
			return false;
	return true;
}

/*
 * YAML forbids indenting with tabs, and a wrong guess at their width could move
 * a key to another parent. So every usual width that parses must agree.
 */
static int build_with_tabs(struct slice text, struct arena *arena,
			   const struct doc **out, struct err *e)
{
	const struct doc *agreed = NULL;

	for (size_t width = 8; width >= 2; width /= 2) {
		AUTO(buf_fini) struct buf spaced = buf_new(DOC_REWRITTEN_MAX);
		const struct doc *d = NULL;

		doc_text_expand_tabs(text, width, &spaced);
		REQUIRE(!spaced.bad);
		if (build(buf_slice(&spaced), arena, &d, e) < 0)
			continue;
		if (agreed != NULL && !same_tree(agreed, d))
			return err_set(
				e, ERR_INVALID,
				"line %zu: the meaning depends on the width of a tab; indent with spaces from here on",
				doc_text_line(text, slice_find(text, '\t')));
		agreed = d;
	}
	*out = agreed;
	return agreed != NULL ? 0 : -1;
}

int doc_parse(struct slice text, struct arena *arena, const struct doc **out,
	      struct err *e)
{
	AUTO(buf_fini) struct buf clean = buf_new(DOC_REWRITTEN_MAX);

	if (text.len > DOC_TEXT_MAX)
		return err_set(e, ERR_LIMIT, "larger than %zu bytes",
			       DOC_TEXT_MAX);
	if (doc_text_prepare(text, &clean, e) < 0)
		return -1;
	if (build(buf_slice(&clean), arena, out, e) == 0)
		return 0;
	if (e->code == ERR_LIMIT || !slice_has(buf_slice(&clean), '\t'))
		return -1;
	return build_with_tabs(buf_slice(&clean), arena, out, e);
}
