/* The templates that a tenant can name: its own, host, and the operator's
 * default and aliases. */
#include <sys/utsname.h>

#include "base/mem.h"
#include "image/template.h"
#include "server/field.h"
#include "server/log.h"
#include "wire/vault.h"

#define LATEST "latest"

/* A tag of a name, and where it comes from. */
struct variant {
	const char *name, *tag;
	const char *source; /* "builtin", "operator" or "tenant" */
	const struct template_info *info; /* NULL for host */
};

/* Sorted by name and tag. Where two have both alike, the first counts. */
struct catalogue {
	struct template_info *own, *operators;
	size_t nown, noperators;
	struct variant *variants;
	size_t count;
};

static void catalogue_fini(struct catalogue *cat)
{
	free(cat->own);
	free(cat->operators);
}

static struct variant variant_of(struct arena *a, struct slice reference,
				 const char *source)
{
	struct slice name = slice_cut(&reference, ':');

	return (struct variant){
		arena_str(a, name),
		reference.len > 0 ? arena_str(a, reference) : LATEST, source};
}

/* One of the operator's, under that name. Left out if it does not exist. */
static void add_lent(struct call *c, struct catalogue *cat, struct slice name,
		     struct slice source)
{
	struct variant v = variant_of(&c->arena, name, "operator");
	AUTO(template_freep) struct template *target = NULL;
	struct err ignored;

	if (template_open(&c->server->settings->home, VAULT_TENANT_DEFAULT,
			  arena_str(&c->arena, source), &target, &ignored) < 0)
		return;
	for (size_t i = 0; target != NULL && i < cat->noperators; i++)
		if (strcmp(cat->operators[i].digest, target->digest) == 0)
			v.info = &cat->operators[i];
	cat->variants[cat->count++] = v;
}

static int compare_places(const struct variant *a, const struct variant *b)
{
	int order = strcmp(a->name, b->name);

	return order != 0 ? order : strcmp(a->tag, b->tag);
}

static int compare_variants(const void *left, const void *right)
{
	const struct variant *a = left, *b = right;
	int order = compare_places(a, b);

	return order != 0 ? order : strcmp(a->source, b->source);
}

static int catalogue_read(struct call *c, struct catalogue *cat)
{
	const struct settings *s = c->server->settings;
	const struct strings *aliases = &s->template_alias;

	if (template_list(&s->home, c->principal.tenant, &cat->own, &cat->nown,
			  &c->error) < 0 ||
	    ((aliases->n > 0 || s->template != NULL) &&
	     template_list(&s->home, VAULT_TENANT_DEFAULT, &cat->operators,
			   &cat->noperators, &c->error) < 0))
		return call_failed(c);
	cat->variants = arena_alloc(&c->arena, 2 + cat->nown + aliases->n,
				    sizeof(*cat->variants));
	cat->variants[cat->count++] =
		(struct variant){TEMPLATE_HOST, LATEST, "builtin"};
	for (size_t i = 0; i < cat->nown; i++)
		cat->variants[cat->count++] =
			(struct variant){cat->own[i].name, cat->own[i].tag,
					 "tenant", &cat->own[i]};
	for (size_t i = 0; i < aliases->n; i++) {
		struct slice source = slice_str(aliases->items[i]);
		struct slice name = slice_cut(&source, '=');

		add_lent(c, cat, name, source);
	}
	if (s->template != NULL && strchr(s->template, '@') == NULL)
		add_lent(c, cat, slice_str(s->template),
			 slice_str(s->template));
	qsort(cat->variants, cat->count, sizeof(*cat->variants),
	      compare_variants);
	return 0;
}

static json_t *describe_variant(const struct variant *v)
{
	const struct template_info *info = v->info;
	struct utsname machine = {0};

	uname(&machine);
	return json_pack(
		"{so ss ss ss? ss so so sb sn s[] s{}}", "reference",
		json_sprintf("%s:%s", v->name, v->tag), "source", v->source,
		"content_hash", info ? info->digest : TEMPLATE_HOST, "runtime",
		info ? NULL : "namespace", "arch", machine.machine, "built_at",
		json_time(info ? (int64_t)info->built * 1000 : 0),
		"artifact_size_bytes",
		json_count(info ? (int64_t)info->size_bytes : 0),
		"has_base_snapshot", false, "base_snapshot_size_bytes",
		"snapshots", "resources");
}

/* Describes the name that starts at *at, and moves *at past its variants. */
static json_t *describe_next(const struct catalogue *cat, size_t *at)
{
	const struct variant *first = &cat->variants[*at], *v = first;
	const struct variant *end = &cat->variants[cat->count];
	json_t *variants = json_array();
	int64_t created = INT64_MAX, updated = 0;

	for (; v < end && strcmp(v->name, first->name) == 0; v++, ++*at) {
		if (v > first && compare_places(v - 1, v) == 0)
			continue;
		json_array_append_new(variants, describe_variant(v));
		/* The contract wants times of host too: the first there are. */
		created = MIN(created, v->info ? v->info->built : 1);
		updated = MAX(updated, v->info ? v->info->named : 1);
	}
	return json_pack("{so sn so so so}", "name", json_text(first->name),
			 "description", "created_at", json_time(created * 1000),
			 "updated_at", json_time(updated * 1000), "variants",
			 variants);
}

static int templates_list(struct call *c)
{
	AUTO(catalogue_fini) struct catalogue cat = {0};
	struct page page;

	if (page_begin(c, &page) < 0 || catalogue_read(c, &cat) < 0)
		return -1;
	for (size_t at = 0; at < cat.count;) {
		const char *name = cat.variants[at].name;

		if (page.after != NULL && strcmp(name, page.after) <= 0)
			at++;
		else if (!page_add(c, &page, name, describe_next(&cat, &at)))
			break;
	}
	return 0;
}

static int templates_get(struct call *c)
{
	AUTO(catalogue_fini) struct catalogue cat = {0};
	const char *name = call_parameter(c, "name");

	if (catalogue_read(c, &cat) < 0)
		return -1;
	for (size_t at = 0; at < cat.count; at++)
		if (strcmp(cat.variants[at].name, name) == 0)
			return call_answer(c, 200, describe_next(&cat, &at));
	return call_fail(c, API_NOT_FOUND,
			 "there is no template %.300s; see GET /v1/templates",
			 name);
}

static int templates_delete(struct call *c)
{
	const struct home *home = &c->server->settings->home;
	const char *name = call_parameter(c, "name");

	if (template_remove(home, c->principal.tenant, name, &c->error) == 0) {
		if (template_collect(home, &c->error) < 0)
			server_log_error("template_collect_failed", &c->error);
		return call_answer(c, 204, NULL);
	}
	if (c->error.code == ERR_INVALID)
		return call_fail_field(c, API_INVALID, "name", "%s",
				       c->error.text);
	if (c->error.code == ERR_NOT_FOUND)
		return call_fail(c, API_NOT_FOUND,
				 "the tenant has no template %.300s of its own",
				 name);
	return call_failed(c);
}

const struct route template_routes[] = {
	{"GET", "/v1/templates", ACCESS_KEY, .slow = templates_list},
	{"GET", "/v1/templates/{name}", ACCESS_KEY, .slow = templates_get},
	{"DELETE", "/v1/templates/{name}", ACCESS_KEY,
	 .slow = templates_delete},
	{0},
};
