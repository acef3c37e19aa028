#include "learn/compose.h"

#include "base/mem.h"
#include "base/text.h"
#include "policy/path.h"

#define EVERY_METHOD UINT32_MAX

/* An allow entry. */
struct entry {
	const struct use *use;
	const char *prefix;
	uint32_t methods;
};

struct entries {
	struct entry *items;
	size_t count;
	const struct use *current;
	struct arena arena;
};

static void entries_fini(struct entries *list)
{
	free(list->items);
	arena_fini(&list->arena);
}

static void add_entry(void *arg, struct slice prefix)
{
	struct entries *list = arg;
	const struct use *use = list->current;

	if (powerof2(list->count))
		list->items = xreallocarray(list->items, 2 * list->count + 1,
					    sizeof(*list->items));
	list->items[list->count++] = (struct entry){
		use, arena_str(&list->arena, prefix),
		use->kind == USE_REQUESTS ? 1U << use->method : EVERY_METHOD};
}

/* A prefix comes before whatever it covers, and the widest use first. */
static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	int order = usage_compare_endpoints(&a->use->to, &b->use->to);

	if (order == 0)
		order = strcmp(a->prefix, b->prefix);
	return order != 0 ? order : (int)b->use->kind - (int)a->use->kind;
}

static bool covers(const char *outer, const char *inner)
{
	struct path path;

	if (outer[0] == '\0')
		return true;
	path_read(slice_str(inner), &path);
	return path_stays_under(&path, slice_str(outer));
}

/* Joins entries for one prefix, and drops what a shorter one allows already. */
static void simplify(struct entries *list)
{
	size_t kept = 0;

	for (size_t i = 0; i < list->count; i++) {
		struct entry it = list->items[i], *twin = NULL;

		for (size_t j = kept; j > 0; j--) {
			struct entry *old = &list->items[j - 1];

			if (!endpoint_eq(&old->use->to, &it.use->to))
				break;
			if (covers(old->prefix, it.prefix))
				it.methods &= ~old->methods;
			if (strcmp(old->prefix, it.prefix) == 0)
				twin = old;
		}
		if (twin != NULL)
			twin->methods |= it.methods;
		else if (it.methods != 0)
			list->items[kept++] = it;
	}
	list->count = kept;
}

static void put_host(struct buf *out, const struct host *host)
{
	buf_printf(out, "{\"%s\": \"%s\"", host->is_addr ? "ip" : "domain",
		   host->text);
}

static void put_allow(const struct usage *u, const struct entry *it,
		      struct buf *out)
{
	put_host(out, &it->use->to.host);
	buf_printf(out, ", \"ports\": [%u]", it->use->to.port);
	if (it->use->kind == USE_REQUESTS) {
		buf_str(out, ", \"methods\": ");
		usage_put_methods(u, it->methods, out);
	}
	if (it->prefix[0] != '\0') {
		buf_str(out, ", \"path_prefix\": ");
		text_json(out, slice_str(it->prefix));
	}
	buf_str(out, "},\n");
}

int compose_policy(const struct usage *u, struct policy **out, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(POLICY_TEXT_MAX);
	AUTO(entries_fini) struct entries list = {0};

	for (const struct use *use = u->uses; use != NULL; use = use->next) {
		list.current = use;
		if (use->kind == USE_REQUESTS)
			paths_each(&use->paths, use->floor, add_entry, &list);
		else
			add_entry(&list, S(""));
	}
	if (list.count > 0)
		qsort(list.items, list.count, sizeof(*list.items),
		      compare_entries);
	simplify(&list);

	buf_str(&text,
		"{\"egress\": {\"default_action\": \"deny\", \"allow\": [\n");
	for (size_t i = 0; i < list.count; i++)
		put_allow(u, &list.items[i], &text);
	buf_str(&text, "]}, \"tls_interception\": \"on\", "
		       "\"tls_interception_exemptions\": [\n");
	for (size_t i = 0; i < list.count; i++) {
		const struct use *use = list.items[i].use;

		if (use->kind != USE_UNOPENED_TLS)
			continue;
		put_host(&text, &use->to.host);
		buf_printf(&text, ", \"port\": %u},\n", use->to.port);
	}
	buf_str(&text, "]}\n");
	if (text.bad)
		return err_set(e, ERR_LIMIT,
			       "too much was used for one policy of %zu bytes",
			       text.cap);
	return policy_parse(buf_slice(&text), out, e);
}
