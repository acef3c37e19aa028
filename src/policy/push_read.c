/* Rules on git pushes, from a document and back. */
#include "base/mem.h"
#include "base/text.h"
#include "policy/field.h"
#include "policy/model.h"
#include "policy/push_rule.h"

#define PATTERNS_MAX 64
#define TEXT_LEN 255

static int read_pattern(const struct doc *d, struct arena *arena,
			struct slice *out, struct err *e)
{
	struct slice text;

	if (field_text(d, TEXT_LEN, &text, e) < 0)
		return -1;
	if (slice_starts(text, S("refs/")))
		return doc_fail(
			d, e,
			"leave out refs/heads/ or refs/tags/, as in \"agent/*\"");

	AUTO(freep) char *example = slice_dup(text);
	char *star = strchr(example, '*');

	if (star != NULL)
		*star = 'x';
	if (!push_ref_is_valid(slice_str(example)))
		return doc_fail(
			d, e,
			"expected a name that git takes, with at most one *, as in \"agent/*\"");
	*out = arena_copy(arena, text);
	return 0;
}

static int read_patterns(const struct doc *list, struct arena *arena,
			 struct ref_patterns *out, struct err *e)
{
	if (list == NULL)
		return 0;
	if (doc_list(list, e) < 0)
		return -1;
	if (list->count > PATTERNS_MAX)
		return doc_fail(list, e, "give at most %d", PATTERNS_MAX);

	struct slice *items = arena_alloc(arena, list->count, sizeof(*items));

	out->items = items;
	for (const struct doc *n = list->first; n != NULL; n = n->next)
		if (read_pattern(n, arena, &items[out->count++], e) < 0)
			return -1;
	return 0;
}

static int read_repository(const struct doc *d, struct arena *arena,
			   struct slice *out, struct err *e)
{
	struct slice text;

	if (field_text(d, TEXT_LEN, &text, e) < 0)
		return -1;
	if (slice_starts(text, S("/")))
		text = slice_skip(text, 1);
	while (slice_ends(text, S(".git")))
		text.len -= strlen(".git");

	bool valid = text.len > 0 && field_is_word(text, "/-._~") &&
		     !slice_ends(text, S("/"));

	/* path_may_reach() takes no notice of a name's final dots. */
	for (struct slice rest = text; valid && rest.len > 0;) {
		struct slice name = slice_cut(&rest, '/');

		valid = name.len > 0 && !slice_ends(name, S("."));
	}
	if (!valid)
		return doc_fail(
			d, e,
			"expected the path of one repository, as in me/myapp");
	*out = arena_copy(arena, text);
	return 0;
}

static int read_stance(const struct doc *d, bool *allowed, struct err *e)
{
	static const char *const stances[] = {"deny", "allow", NULL};
	int stance = d != NULL ? doc_choice(d, stances, e) : 0;

	*allowed = stance == 1;
	return stance < 0 ? -1 : 0;
}

/* NULL if there is no room. */
static struct push_rule *append(struct policy *p)
{
	struct push_rule **end = &p->pushes;
	size_t index = 0;

	for (; *end != NULL; end = &(*end)->next)
		index++;
	if (index == PUSH_RULES_MAX)
		return NULL;

	AUTO(freep) char *place = xasprintf(PUSH_RULES_KEY "[%zu]", index);

	*end = arena_alloc(&p->arena, 1, sizeof(**end));
	(*end)->where.place = arena_str(&p->arena, slice_str(place));
	return *end;
}

int push_rule_read(struct policy *p, const struct doc *d, struct err *e)
{
	static const char *const keys[] = {
		"domain",    "repository",   "branches", "tags",
		"deletions", "push_options", NULL};
	const struct doc *host = NULL, *repository = NULL, *branches = NULL;
	struct push_rule *r = append(p);
	struct arena *arena = &p->arena;

	if (r == NULL)
		return doc_fail(d, e, "give at most %d rules", PUSH_RULES_MAX);
	if (field_map(d, keys, e) < 0 ||
	    doc_require(d, "domain", &host, e) < 0 ||
	    doc_require(d, "branches", &branches, e) < 0 ||
	    field_optional(d, "repository", &repository, e) < 0 ||
	    field_host(host, SELECT_DOMAIN, arena, &r->where, e) < 0 ||
	    (repository != NULL &&
	     read_repository(repository, arena, &r->repository, e) < 0) ||
	    read_patterns(branches, arena, &r->branches, e) < 0 ||
	    read_patterns(doc_get(d, "tags"), arena, &r->tags, e) < 0 ||
	    read_stance(doc_get(d, "deletions"), &r->deletions, e) < 0 ||
	    read_stance(doc_get(d, "push_options"), &r->options, e) < 0)
		return -1;
	r->where.line = d->line;
	if (slice_eq(r->where.text, S("github.com"))) {
		r->api = r->where;
		r->api.text = S("api.github.com");
	}
	return 0;
}

static void put_patterns(struct buf *out, const char *key,
			 const struct ref_patterns *list)
{
	buf_printf(out, ", \"%s\": [", key);
	for (size_t i = 0; i < list->count; i++) {
		buf_str(out, i > 0 ? ", " : "");
		text_json(out, list->items[i]);
	}
	buf_str(out, "]");
}

void push_rules_write(const struct policy *p, struct buf *out)
{
	if (p->pushes == NULL)
		return;
	buf_str(out, ",\n  \"" PUSH_RULES_KEY "\": [\n");
	for (const struct push_rule *r = p->pushes; r != NULL; r = r->next) {
		buf_str(out, "    {\"domain\": ");
		text_json(out, r->where.text);
		if (r->repository.len > 0) {
			buf_str(out, ", \"repository\": ");
			text_json(out, r->repository);
		}
		put_patterns(out, "branches", &r->branches);
		if (r->tags.count > 0)
			put_patterns(out, "tags", &r->tags);
		if (r->deletions)
			buf_str(out, ", \"deletions\": \"allow\"");
		if (r->options)
			buf_str(out, ", \"push_options\": \"allow\"");
		buf_str(out, r->next != NULL ? "},\n" : "}\n");
	}
	buf_str(out, "  ]");
}
