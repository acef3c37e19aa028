/* Names, tags and lists. A template's id is its name. */
#include "base/mem.h"
#include "server/admin/ceiling.h"
#include "server/e2b/access.h"
#include "server/e2b_templates/builds.h"
#include "server/e2b_templates/handlers.h"
#include "server/field.h"
#include "server/log.h"
#include "server/placement.h"

static const char *join(struct call *c, struct slice name, char mark,
			const char *rest)
{
	AUTO(freep)
	char *text = xasprintf("%.*s%c%s", SLICE_FMT(name), mark, rest);

	return arena_str(&c->arena, slice_str(text));
}

const char *e2b_template_name(struct call *c, const char *id)
{
	const char *colon = strrchr(id, ':');

	if (colon == NULL)
		return id;

	struct slice name = slice_of(id, (size_t)(colon - id));
	const char *digest = id_is("", slice_str(colon + 1))
				     ? build_digest(c, colon + 1)
				     : NULL;
	if (digest != NULL)
		return join(c, name, '@', digest);
	return strcmp(colon, ":default") == 0 ? join(c, name, ':', "latest")
					      : id;
}

/* Or else it could put anything under a name that it is allowed. */
int templates_may_change(struct call *c)
{
	if (principal_ceiling(&c->principal, TERM_TEMPLATE) == NULL)
		return 0;
	return call_fail(
		c, API_FORBIDDEN,
		"this key is held to certain templates, and so cannot build, name or change any");
}

int templates_read_tags(struct call *c, const char *name, bool required,
			struct strings *tags, struct strings *names)
{
	if (field_strings(c, FIELD("tags", required, required, TAGS_MAX),
			  tags) < 0)
		return -1;
	for (size_t i = 0; i < tags->n; i++) {
		const char *tag = tags->items[i];
		const char *ours = e2b_template_name(
			c, join(c, slice_str(name), ':', tag));
		struct label label;

		if (label_parse_new(ours, &label, &c->error) < 0 ||
		    strcmp(label.name, name) != 0)
			return call_fail(
				c, API_INVALID,
				"\"%.200s\" cannot be a tag: give letters, digits and \"._-\"",
				tag);
		strings_add(names, &c->arena, slice_str(ours));
	}
	return 0;
}

static int refuse(struct call *c)
{
	if (c->error.code != ERR_INVALID && c->error.code != ERR_NOT_FOUND)
		return call_failed(c);
	return call_fail(
		c, c->error.code == ERR_INVALID ? API_INVALID : API_NOT_FOUND,
		"%s", c->error.text);
}

static int remove_names(struct call *c, const char *const *names, size_t count)
{
	const struct home *home = &c->server->settings->home;

	for (size_t i = 0; i < count; i++)
		if (template_remove(home, c->principal.tenant, names[i],
				    &c->error) < 0)
			return refuse(c);
	if (template_collect(home, &c->error) < 0)
		server_log_error("template_collect_failed", &c->error);
	return call_answer(c, 204, NULL);
}

int e2b_template_delete(struct call *c, const char *id)
{
	const char *name = e2b_template_name(c, id);

	return templates_may_change(c) < 0 ? -1 : remove_names(c, &name, 1);
}

/* The tenant's tags, by name. */
struct shelf {
	struct template_info *tags;
	size_t count;
	json_t *builds;
};

static void shelf_fini(struct shelf *s)
{
	free(s->tags);
	json_decref(s->builds);
}

static int shelf_read(struct call *c, struct shelf *out)
{
	out->builds = build_ids(c);
	if (template_list(&c->server->settings->home, c->principal.tenant,
			  &out->tags, &out->count, &c->error) < 0)
		return call_failed(c);
	return 0;
}

/* Where no build is on record, the start of the digest serves as its UUID. */
static json_t *build_of(const json_t *builds, const char *digest)
{
	const char *hex = digest_hex(digest);
	json_t *known = json_object_get(builds, digest);

	return known != NULL
		       ? json_incref(known)
		       : json_sprintf("%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8,
				      hex + 12, hex + 16, hex + 20);
}

static int tags_assign(struct call *c)
{
	const struct home *home = &c->server->settings->home;
	AUTO(template_freep) struct template *t = NULL;
	struct strings tags = {0}, names = {0};
	const char *target = NULL;
	struct label label;

	if (templates_may_change(c) < 0 ||
	    field_string(c, FIELD("target", true), &target) < 0)
		return -1;
	target = e2b_template_name(c, target);
	if (label_parse(target, &label, &c->error) < 0 ||
	    template_open(home, c->principal.tenant, target, &t, &c->error) < 0)
		return refuse(c);
	if (t == NULL || label.name[0] == '\0')
		return call_fail(
			c, API_INVALID,
			"target must name one of the tenant's templates");
	if (templates_read_tags(c, label.name, true, &tags, &names) < 0)
		return -1;
	for (size_t i = 0; i < names.n; i++)
		if (template_tag(home, c->principal.tenant, t, names.items[i],
				 &c->error) < 0)
			return refuse(c);

	AUTO(json_freep) json_t *builds = build_ids(c);
	return call_answer(c, 201,
			   json_pack("{sO so}", "tags",
				     json_object_get(c->json, "tags"),
				     "buildID", build_of(builds, t->digest)));
}

static int tags_remove(struct call *c)
{
	struct strings tags = {0}, names = {0};
	const char *name = NULL;

	if (templates_may_change(c) < 0 ||
	    field_string(c, FIELD("name", true), &name) < 0 ||
	    templates_read_tags(c, name, true, &tags, &names) < 0)
		return -1;
	return remove_names(c, names.items, names.n);
}

static void add_tag(json_t *list, const struct shelf *s,
		    const struct template_info *info, const char *tag)
{
	json_array_append_new(
		list, json_pack("{ss so so}", "tag", tag, "buildID",
				build_of(s->builds, info->digest), "createdAt",
				json_time((int64_t)info->named * 1000)));
}

static int tags_list(struct call *c)
{
	const char *name = call_parameter(c, "template");
	AUTO(json_freep) json_t *list = json_array();
	AUTO(shelf_fini) struct shelf s = {0};

	if (shelf_read(c, &s) < 0)
		return -1;
	for (size_t i = 0; i < s.count; i++) {
		if (strcmp(s.tags[i].name, name) != 0)
			continue;
		if (strcmp(s.tags[i].tag, "latest") == 0)
			add_tag(list, &s, &s.tags[i], "default");
		add_tag(list, &s, &s.tags[i], s.tags[i].tag);
	}
	if (json_array_size(list) == 0)
		return call_fail(c, API_NOT_FOUND,
				 "the tenant has no template %.300s", name);
	return call_answer(c, 200, TAKE(list));
}

static int alias_get(struct call *c)
{
	const char *name = call_parameter(c, "alias");
	AUTO(shelf_fini) struct shelf s = {0};
	struct err absent;

	if (shelf_read(c, &s) < 0)
		return -1;

	bool found = placement_finds(c->server->settings, c->principal.tenant,
				     e2b_template_name(c, name), &absent);
	for (size_t i = 0; i < s.count; i++)
		found |= strcmp(s.tags[i].name, name) == 0;
	if (!found)
		return call_fail(c, API_NOT_FOUND, "%s", absent.text);
	return call_answer(c, 200,
			   json_pack("{so sb}", "templateID", json_text(name),
				     "public", false));
}

static json_t *describe(struct call *c, const struct shelf *s,
			const struct template_info *info)
{
	AUTO(template_freep) struct template *t = NULL;
	struct service_terms terms = {0};
	struct err ignored;

	if (template_open(&c->server->settings->home, c->principal.tenant,
			  info->digest, &t, &ignored) == 0)
		terms = t->manifest.service;
	return json_pack(
		"{ss s[s] s[s] so ss sb sI sI sI so so sn sn si si ss}",
		"templateID", info->name, "names", info->name, "aliases",
		info->name, "buildID", build_of(s->builds, info->digest),
		"buildStatus", "ready", "public", false, "cpuCount",
		(json_int_t)terms.cpus, "memoryMB",
		(json_int_t)terms.memory_mib, "diskSizeMB",
		(json_int_t)howmany(info->size_bytes, MIB), "createdAt",
		json_time((int64_t)info->built * 1000), "updatedAt",
		json_time((int64_t)info->named * 1000), "createdBy",
		"lastSpawnedAt", "spawnCount", 0, "buildCount", 1,
		"envdVersion", E2B_ENVD_VERSION);
}

/* Each name once, as its newest tag is. */
static int templates_list(struct call *c)
{
	AUTO(shelf_fini) struct shelf s = {0};

	if (shelf_read(c, &s) < 0)
		return -1;

	json_t *list = json_array();
	for (size_t i = 0; i < s.count;) {
		const struct template_info *newest = &s.tags[i];

		for (; i < s.count && strcmp(s.tags[i].name, newest->name) == 0;
		     i++)
			if (s.tags[i].named > newest->named)
				newest = &s.tags[i];
		json_array_append_new(list, describe(c, &s, newest));
	}
	return call_answer(c, 200, list);
}

static int refuse_publishing(struct call *c)
{
	return call_fail(
		c, API_UNSUPPORTED,
		"a template cannot be made public; the operator can lend one to all tenants with --template-alias");
}

#define BUILD "/templates/{template}/builds/{build}"

const struct route e2b_template_routes[] = {
	{"POST", "/v3/templates", ACCESS_E2B_KEY, BODY_JSON,
	 .slow = build_request},
	{"GET", "/templates/{template}/files/{hash}", ACCESS_E2B_KEY,
	 .slow = upload_offer},
	{"PUT", "/templates/uploads/{tenant}/{hash}", ACCESS_E2B_OPEN,
	 BODY_STREAMED, .slow = upload_admit, .then = upload_receive},
	{"POST", "/v2" BUILD, ACCESS_E2B_KEY, BODY_JSON, .work = build_admit,
	 .slow = build_start},
	{"GET", BUILD "/status", ACCESS_E2B_KEY, .slow = build_status},
	{"GET", "/templates/aliases/{alias}", ACCESS_E2B_KEY,
	 .slow = alias_get},
	{"POST", "/templates/tags", ACCESS_E2B_KEY, BODY_JSON,
	 .slow = tags_assign},
	{"DELETE", "/templates/tags", ACCESS_E2B_KEY, BODY_JSON,
	 .slow = tags_remove},
	{"GET", "/templates/{template}/tags", ACCESS_E2B_KEY,
	 .slow = tags_list},
	{"GET", "/templates", ACCESS_E2B_KEY, .slow = templates_list},
	{"GET", "/v2/templates", ACCESS_E2B_KEY, .slow = templates_list},
	{"PATCH", "/v2/templates/{template}", ACCESS_E2B_KEY,
	 .slow = refuse_publishing},
	{0},
};
