#include "server/admin/profiles.h"

#include "policy/policy.h"
#include "server/admin/ceiling.h"
#include "server/admin/names.h"
#include "server/admin/quota.h"
#include "server/field.h"

#define HEADER "X-Space-Egress-Profiles"
#define EXEMPTIONS "tls_interception_exemptions"
#define PROFILE_NAME_LEN 64
#define PROFILE_BODY_MAX (32 * KIB)
#define PROFILES_AT_ONCE 16

/* What a sandbox with profiles and no policy starts from. */
#define CLOSED                                                                 \
	"{\"egress\": {\"default_action\": \"deny\", \"allow\": []},"          \
	" \"tls_interception\": \"on\"}"

static bool is_profile_name(struct slice name)
{
	for (size_t i = 0; i < name.len; i++) {
		uint8_t ch = name.ptr[i];

		if (ch != '-' && (!ascii_is_alnum(ch) || ascii_lower(ch) != ch))
			return false;
	}
	return name.len > 0 && name.len <= PROFILE_NAME_LEN;
}

static int load(struct call *c, const char *name, struct profile_row **out)
{
	if (profile_row_get(c->db, c->principal.tenant, name, &c->arena, out,
			    &c->error) < 0)
		return call_failed(c);
	return 0;
}

/* The names of the tenant's defaults, appended. */
static int load_defaults(struct call *c, json_t *names)
{
	struct profile_row *p = NULL;

	if (profile_row_defaults(c->db, c->principal.tenant, &c->arena, &p,
				 &c->error) < 0)
		return call_failed(c);
	for (; p != NULL; p = p->next)
		json_array_append_new(names, json_text(p->name));
	return 0;
}

/* Applies "+name" or "-name". `seen` has the names of the tokens before it. */
static int apply_token(struct call *c, struct slice token, json_t *seen,
		       json_t *chosen)
{
	struct slice name = slice_skip(token, 1);
	bool adds = token.ptr[0] == '+';
	struct profile_row *p = NULL;

	if ((!adds && token.ptr[0] != '-') || !is_profile_name(name) ||
	    names_have(seen, name) ||
	    json_array_size(seen) == (size_t)2 * PROFILES_AT_ONCE)
		return call_fail_field(
			c, API_INVALID, HEADER,
			HEADER
			" takes up to %d of +name and -name, with spaces between, each name once",
			2 * PROFILES_AT_ONCE);
	json_array_append_new(seen, json_bytes(name));
	if (load(c, arena_str(&c->arena, name), &p) < 0)
		return -1;
	if (p == NULL)
		return call_fail_field(
			c, API_INVALID, HEADER,
			"there is no egress profile %.*s; see GET /v1/egress-profiles",
			SLICE_FMT(name));
	json_array_remove(chosen, names_find(chosen, name));
	if (adds)
		json_array_append_new(chosen, json_bytes(name));
	return 0;
}

int profiles_choose(struct call *c, struct sandbox_row *row)
{
	const struct http_field *header = http_next(&c->head, S(HEADER), NULL);
	struct slice rest = header != NULL ? header->value : S("");
	AUTO(json_freep) json_t *chosen = json_array();
	AUTO(json_freep) json_t *seen = json_array();

	if (header != NULL && http_next(&c->head, S(HEADER), header) != NULL)
		return call_fail_field(c, API_INVALID, HEADER,
				       HEADER " may be sent only once");
	if (load_defaults(c, chosen) < 0)
		return -1;
	while (rest.len > 0) {
		struct slice token = slice_cut(&rest, ' ');

		if (token.len > 0 && apply_token(c, token, seen, chosen) < 0)
			return -1;
	}
	if (json_array_size(chosen) > PROFILES_AT_ONCE)
		return call_fail_field(
			c, API_INVALID, HEADER,
			"a sandbox has at most %d egress profiles, defaults included",
			PROFILES_AT_ONCE);
	row->profiles = json_array_size(chosen) > 0
				? json_keep(&c->arena, chosen)
				: NULL;
	return 0;
}

/* Leaves out what the policy makes pointless, and would refuse to load. */
static void merge(json_t *policy, const struct profile_row *p)
{
	AUTO(json_freep) json_t *allow = json_stored(p->allow);
	AUTO(json_freep) json_t *exemptions = json_stored(p->exemptions);
	json_t *egress = json_object_get(policy, "egress");

	if (slice_eq(json_slice(json_object_get(egress, "default_action")),
		     S("deny")))
		json_array_extend(json_object_get(egress, "allow"), allow);
	if (json_object_get(policy, "tls_interception") == NULL)
		return;
	if (json_object_get(policy, EXEMPTIONS) == NULL)
		json_object_set_new(policy, EXEMPTIONS, json_array());
	json_array_extend(json_object_get(policy, EXEMPTIONS), exemptions);
}

static int normalise(struct call *c, const json_t *document, const char **out)
{
	AUTO(buf_fini) struct buf text = buf_new(POLICY_TEXT_MAX);
	AUTO(policy_freep) struct policy *p = NULL;

	if (policy_parse(slice_str(json_keep(&c->arena, document)), &p,
			 &c->error) < 0)
		return -1;
	policy_write_json(p, &text);
	*out = arena_str(&c->arena, buf_slice(&text));
	return 0;
}

int profiles_apply(struct call *c, struct sandbox_row *row)
{
	row->effective_policy = NULL;
	if (row->profiles == NULL)
		return 0;

	AUTO(json_freep) json_t *names = json_stored(row->profiles);
	AUTO(json_freep)
	json_t *policy =
		json_stored(row->policy != NULL ? row->policy : CLOSED);

	for (size_t i = 0; i < json_array_size(names); i++) {
		const char *name = json_string_value(json_array_get(names, i));
		struct profile_row *p = NULL;

		if (load(c, name, &p) < 0)
			return -1;
		if (p == NULL)
			return call_fail(
				c, API_UNAVAILABLE,
				"the sandbox's egress profile %s was deleted; put it back to change the policy",
				name);
		merge(policy, p);
	}
	if (normalise(c, policy, &row->effective_policy) < 0)
		return call_fail_field(
			c, API_SHAPE, "network_policy",
			"network_policy with egress profiles %s: %s",
			row->profiles, c->error.text);
	return 0;
}

static json_t *describe(const struct profile_row *p)
{
	return json_pack("{ss sb so so so so}", "name", p->name, "default",
			 p->is_default, "allow", json_stored(p->allow),
			 EXEMPTIONS, json_stored(p->exemptions), "created_at",
			 json_time(p->created_at), "updated_at",
			 json_time(p->updated_at));
}

static int read_name(struct call *c, const char **out)
{
	*out = call_parameter(c, "name");
	if (is_profile_name(slice_str(*out)))
		return 0;
	return call_fail_field(c, API_INVALID, "name",
			       "a profile's name is 1 to %d of a-z, 0-9 and -",
			       PROFILE_NAME_LEN);
}

static int refuse_missing(struct call *c, const char *name)
{
	return call_fail(c, API_NOT_FOUND, "there is no egress profile %s",
			 name);
}

/* Profiles widen the sandboxes of the tenant's other keys too. */
static int check_may_change(struct call *c)
{
	if (principal_ceiling(&c->principal, TERM_POLICY) == NULL)
		return 0;
	return call_fail(
		c, API_FORBIDDEN,
		"a key with a ceiling on its policy cannot change egress profiles");
}

static int profile_list(struct call *c)
{
	struct profile_row *p = NULL;
	struct page page;

	if (page_begin(c, &page) < 0)
		return -1;
	if (profile_row_list(c->db, c->principal.tenant,
			     page.after != NULL ? page.after : "",
			     page.limit + 1, &c->arena, &p, &c->error) < 0)
		return call_failed(c);
	while (p != NULL && page_add(c, &page, p->name, describe(p)))
		p = p->next;
	return 0;
}

static int profile_get(struct call *c)
{
	struct profile_row *p = NULL;
	const char *name = NULL;

	if (read_name(c, &name) < 0 || load(c, name, &p) < 0)
		return -1;
	return p != NULL ? call_answer(c, 200, describe(p))
			 : refuse_missing(c, name);
}

/* Reads the selectors as the policy that they would make by themselves. */
static int read_selectors(struct call *c, struct profile_row *p)
{
	AUTO(json_freep) json_t *none = json_array();
	AUTO(json_freep) json_t *policy = json_stored(CLOSED);
	json_t *allow = NULL, *exemptions = none;
	const char *text = NULL;

	if (field_array(c, FIELD("allow", true, .min = 1), &allow) < 0 ||
	    field_array(c, FIELD(EXEMPTIONS), &exemptions) < 0)
		return -1;
	json_object_set(json_object_get(policy, "egress"), "allow", allow);
	json_object_set(policy, EXEMPTIONS, exemptions);
	if (normalise(c, policy, &text) < 0)
		return call_fail_field(c, API_SHAPE,
				       strstr(c->error.text, "egress.allow")
					       ? "allow"
					       : EXEMPTIONS,
				       "%s", c->error.text);

	AUTO(json_freep) json_t *normal = json_stored(text);

	exemptions = json_object_get(normal, EXEMPTIONS);
	allow = json_object_get(json_object_get(normal, "egress"), "allow");
	p->allow = json_keep(&c->arena, allow);
	p->exemptions = json_keep(&c->arena, exemptions ? exemptions : none);
	return 0;
}

static int check_counts(struct call *c, bool is_new)
{
	AUTO(json_freep) json_t *defaults = json_array();
	int64_t count = 0, most = 0;

	if (load_defaults(c, defaults) < 0 ||
	    quota_of_objects(c, QUOTA_PROFILES, &most) < 0)
		return -1;
	if (json_array_size(defaults) > PROFILES_AT_ONCE)
		return call_fail_field(c, API_INVALID, "default",
				       "at most %d profiles can be defaults",
				       PROFILES_AT_ONCE);
	if (profile_row_count(c->db, c->principal.tenant, &count, &c->error) <
	    0)
		return call_failed(c);
	if (is_new && count > most) {
		quota_refuse(c, QUOTA_PROFILES, most);
		return -1;
	}
	return 0;
}

static int profile_put(struct call *c)
{
	struct profile_row p = {c->principal.tenant, .updated_at = now_ms()};
	struct profile_row *old = NULL;

	if (check_may_change(c) < 0 || read_name(c, &p.name) < 0 ||
	    field_bool(c, FIELD("default"), &p.is_default) < 0 ||
	    read_selectors(c, &p) < 0 || load(c, p.name, &old) < 0)
		return -1;
	p.created_at = old != NULL ? old->created_at : p.updated_at;
	if (profile_row_put(c->db, &p, &c->error) < 0)
		return call_failed(c);
	if (check_counts(c, old == NULL) < 0)
		return -1;
	return call_answer(c, old == NULL ? 201 : 200, describe(&p));
}

static int profile_delete(struct call *c)
{
	const char *name = NULL;

	if (check_may_change(c) < 0 || read_name(c, &name) < 0)
		return -1;

	int n = profile_row_delete(c->db, c->principal.tenant, name, &c->error);

	if (n < 0)
		return call_failed(c);
	return n > 0 ? call_answer(c, 204, NULL) : refuse_missing(c, name);
}

const struct route profile_routes[] = {
	{"GET", "/v1/egress-profiles", ACCESS_KEY, .work = profile_list},
	{"GET", "/v1/egress-profiles/{name}", ACCESS_KEY, .work = profile_get},
	{"PUT", "/v1/egress-profiles/{name}", ACCESS_KEY, BODY_JSON,
	 PROFILE_BODY_MAX, .work = profile_put},
	{"DELETE", "/v1/egress-profiles/{name}", ACCESS_KEY,
	 .work = profile_delete},
	{0},
};
