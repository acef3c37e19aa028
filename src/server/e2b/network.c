#include "server/e2b/network.h"

#include "base/cidr.h"
#include "policy/policy.h"
#include "server/admin/ceiling.h"
#include "server/e2b/view.h"
#include "server/field.h"

#define ENTRIES_MAX 256 /* in each list */
/* Of those that are left once allowOut is cut out of denyOut. */
#define RANGES_MAX 2048
#define RULES_MAX 64
#define MARK "${e2b."
#define SECRET_MARK MARK "secrets."
#define POLICY_KEY "network.policy"

struct ranges {
	struct cidr items[ENTRIES_MAX];
	size_t count;
};

struct translation {
	struct call *call;
	struct e2b_network *out;
	struct ranges allowed, denied;
	bool allows_names;
	json_t *allow, *deny, *rules; /* of the policy */
};

static void add_range(json_t *selectors, const struct cidr *range)
{
	char text[CIDR_TEXT_SIZE];

	json_array_append_new(
		selectors, json_pack("{ss}", "cidr", cidr_format(range, text)));
}

/* For E2B, a name opens only the web's ports. */
static void add_name(json_t *selectors, const char *name)
{
	json_array_append_new(
		selectors,
		json_pack("{ss s[ii]}",
			  name[0] == '*' ? "wildcard_domain" : "domain", name,
			  "ports", PORT_HTTP, PORT_HTTPS));
}

static int read_list(struct translation *t, json_t *options, bool allows)
{
	struct ranges *ranges = allows ? &t->allowed : &t->denied;
	struct strings list = {0};
	struct err e;

	if (field_strings(t->call,
			  FIELD(allows ? "network.allowOut" : "network.denyOut",
				false, 0, ENTRIES_MAX, options),
			  &list) < 0)
		return -1;
	for (size_t i = 0; i < list.n; i++) {
		if (cidr_parse(slice_str(list.items[i]),
			       &ranges->items[ranges->count], &e) == 0) {
			ranges->count++;
		} else if (allows) {
			add_name(t->allow, list.items[i]);
			t->allows_names = true;
		} else {
			return call_fail(
				t->call, API_INVALID,
				"network.denyOut[%zu] must be an address or a CIDR: %s",
				i, e.text);
		}
	}
	return 0;
}

static bool covers(const struct ranges *r, const struct cidr *range)
{
	for (size_t i = 0; i < r->count; i++)
		if (r->items[i].bits <= range->bits &&
		    cidr_overlaps(&r->items[i], range))
			return true;
	return false;
}

static bool meets(const struct ranges *r, const struct cidr *range)
{
	for (size_t i = 0; i < r->count; i++)
		if (cidr_overlaps(&r->items[i], range))
			return true;
	return false;
}

/*
 * An allow wins for E2B, and a deny for us, so we deny only what is left of the
 * range. Each level adds a bit to it.
 */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void deny_remainder(struct translation *t, struct cidr range)
{
	if (covers(&t->allowed, &range) ||
	    json_array_size(t->deny) > RANGES_MAX)
		return;
	if (!meets(&t->allowed, &range)) {
		add_range(t->deny, &range);
		return;
	}

	uint8_t bit = range.bits++;
	deny_remainder(t, range);
	range.base.bytes[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
	deny_remainder(t, range);
}

/* Sets *denies_rest, which says at first whether the internet is off. */
static int translate_lists(struct translation *t, bool *denies_rest)
{
	static const struct cidr everything = CIDR_V4(0, 0, 0, 0, 0);

	*denies_rest |= covers(&t->denied, &everything);
	if (t->allows_names && !*denies_rest)
		return call_fail(
			t->call, API_INVALID,
			"a name in network.allowOut limits nothing unless network.denyOut has ALL_TRAFFIC (0.0.0.0/0); add that");
	*denies_rest &= !covers(&t->allowed, &everything);
	for (size_t i = 0; *denies_rest && i < t->allowed.count; i++)
		add_range(t->allow, &t->allowed.items[i]);
	for (size_t i = 0; !*denies_rest && i < t->denied.count; i++)
		deny_remainder(t, t->denied.items[i]);
	if (json_array_size(t->deny) > RANGES_MAX)
		return call_fail(
			t->call, API_INVALID,
			"network.allowOut cuts network.denyOut into more than %d ranges",
			RANGES_MAX);
	return 0;
}

/* A header's value in its parts. */
struct pattern {
	struct slice before, secret, after;
	bool named; /* `secret` is a name, and not the value */
};

/* Without its scheme, a token is masked in an answer however that quotes it. */
static struct pattern split_literal(struct slice value)
{
	static const struct slice schemes[] = {
		S_INIT("Bearer "), S_INIT("Basic "), S_INIT("token ")};

	for (size_t i = 0; i < ARRAY_LEN(schemes); i++)
		if (slice_starts_nocase(value, schemes[i]))
			return (struct pattern){
				slice_head(value, schemes[i].len),
				slice_trim(slice_skip(value, schemes[i].len))};
	return (struct pattern){.secret = value};
}

/* No error quotes the value. */
static int read_pattern(struct call *c, const char *header, const json_t *json,
			struct pattern *out)
{
	struct slice value = slice_trim(json_slice(json));

	if (value.len == 0 || !http_is_value(value))
		return call_fail(
			c, API_INVALID,
			"network.rules: %.100s must have some text as its value, with no line end",
			header);

	const uint8_t *mark = memmem(value.ptr, value.len, MARK, strlen(MARK));
	if (mark == NULL) {
		*out = split_literal(value);
		return 0;
	}

	struct slice rest = slice_skip(value, (size_t)(mark - value.ptr));
	bool good = slice_starts(rest, S(SECRET_MARK)) && slice_has(rest, '}');
	out->before = slice_head(value, value.len - rest.len);
	out->after = slice_skip(rest, strlen(SECRET_MARK));
	out->secret = slice_cut(&out->after, '}');
	out->named = true;
	if (!good || slice_holds(out->after, S(MARK)))
		return call_fail(
			c, API_INVALID,
			"network.rules: %.100s may hold one " SECRET_MARK
			"NAME}; airlock supports no second one, and no identity token",
			header);
	return 0;
}

static int add_binding(struct translation *t, const char *host,
		       const char *header, json_t *value, json_t *rule)
{
	struct call *c = t->call;
	struct pattern p = {0};
	const char *reference = NULL;

	if (read_pattern(c, header, value, &p) < 0)
		return -1;
	if (p.named) {
		reference = e2b_secret_name(c, p.secret);
		json_object_del(rule, "foreign_credentials");
	} else if (header_values_add(c, &t->out->values, host, p.secret,
				     &reference) < 0) {
		return -1;
	}
	json_array_append_new(
		json_object_get(rule, "credential_header_bindings"),
		json_pack("{ss ss so}", "header_name", header,
			  "credential_reference_id", reference, "format",
			  json_sprintf("%.*s{secret}%.*s", SLICE_FMT(p.before),
				       SLICE_FMT(p.after))));
	if (!p.named)
		json_string_set(value, "[hidden]");
	return 0;
}

static int read_transform(struct translation *t, const char *host,
			  json_t *entry, json_t *rule)
{
	json_t *transform = NULL, *headers = NULL, *value;
	struct call *c = t->call;
	const char *header;

	if (!json_is_object(entry))
		return call_fail(c, API_SHAPE,
				 "network.rules must have lists of objects");
	if (e2b_only(c, entry, "network.rules.", "transform") < 0 ||
	    field_object(c, FIELD("network.rules.transform", .in = entry),
			 &transform) < 0 ||
	    e2b_only(c, transform, "network.rules.transform.", "headers") < 0)
		return -1;
	if (transform != NULL &&
	    field_object(c,
			 FIELD("network.rules.transform.headers", false, 0,
			       POLICY_BINDINGS_MAX, transform),
			 &headers) < 0)
		return -1;
	json_object_foreach(headers, header, value)
		if (add_binding(t, host, header, value, rule) < 0)
			return -1;
	return 0;
}

/* Only a named secret guards its host against the sandbox's own credentials. */
static int add_rule(struct translation *t, const char *host, json_t *entries)
{
	AUTO(json_freep)
	json_t *rule = json_pack(
		"{so s{ss} s[] s[sssssss] ss}", "rule_id",
		json_sprintf("e2b:%s", host), "destination", "exact_host", host,
		"credential_header_bindings", "supported_http_methods", "GET",
		"HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS",
		"foreign_credentials", "allow");

	if (host[0] == '*')
		return call_fail(
			t->call, API_INVALID,
			"network.rules: airlock sends a header to one exact host, not to %.300s; write a rule for each",
			host);
	if (!json_is_array(entries) || json_array_size(entries) > RULES_MAX)
		return call_fail(t->call, API_SHAPE,
				 "network.rules must have lists of at most %d",
				 RULES_MAX);
	for (size_t i = 0; i < json_array_size(entries); i++)
		if (read_transform(t, host, json_array_get(entries, i), rule) <
		    0)
			return -1;
	if (json_array_size(
		    json_object_get(rule, "credential_header_bindings")) > 0)
		json_array_append(t->rules, rule);
	return 0;
}

static int read_rules(struct translation *t, json_t *options)
{
	json_t *rules = NULL, *entries;
	const char *host;

	if (field_object(t->call,
			 FIELD("network.rules", false, 0, RULES_MAX, options),
			 &rules) < 0)
		return -1;
	json_object_foreach(rules, host, entries)
		if (add_rule(t, host, entries) < 0)
			return -1;
	return 0;
}

static int normalise(struct call *c, const char *name, json_t *policy,
		     const char **out)
{
	AUTO(json_freep)
	json_t *holder = json_pack("{sO}", "policy", policy);

	return field_policy(c, FIELD(name, .in = holder), out);
}

/*
 * Options that only deny, or only add a header, start from the whole internet.
 * They must not open it where leaving them out would not.
 */
static int check_openness(const struct translation *t)
{
	AUTO(json_freep)
	json_t *usual = json_stored(
		principal_default(&t->call->principal, TERM_POLICY));
	const json_t *action = json_object_get(json_object_get(usual, "egress"),
					       "default_action");

	if (slice_eq(json_slice(action), S("deny")) &&
	    t->allowed.count + t->denied.count + json_array_size(t->rules) > 0)
		return call_fail(
			t->call, API_INVALID,
			"these network options would replace this key's default policy with the whole internet; put ALL_TRAFFIC (0.0.0.0/0) in network.denyOut, and what is needed in network.allowOut");
	return 0;
}

int e2b_network_read(struct call *c, json_t *options, struct e2b_network *out)
{
	AUTO(json_freep) json_t *none = json_object();
	AUTO(json_freep) json_t *allow = json_array();
	AUTO(json_freep) json_t *deny = json_array();
	AUTO(json_freep) json_t *rules = json_array();
	struct translation t = {c, out, .allow = allow, .deny = deny,
				.rules = rules};
	bool internet = true;

	if (options == NULL)
		options = none;
	if (field_bool(c, FIELD("allow_internet_access"), &internet) < 0)
		return -1;

	bool denies_rest = !internet;
	if (read_list(&t, options, true) < 0 ||
	    read_list(&t, options, false) < 0 ||
	    translate_lists(&t, &denies_rest) < 0 ||
	    read_rules(&t, options) < 0 ||
	    (!denies_rest && check_openness(&t) < 0))
		return -1;
	out->is_plain = !denies_rest && json_array_size(deny) == 0 &&
			json_array_size(rules) == 0;
	/* The internet is what the key's own policy allows, if it has one. */
	if (out->is_plain &&
	    principal_default(&c->principal, TERM_POLICY) != NULL)
		return 0;

	/* Code for E2B takes any answer, a 403 too, as proof of a way out. */
	AUTO(json_freep)
	json_t *policy = json_pack(
		"{s{ss ss sO sO} ss sO}", "egress", "refusal", "reset",
		"default_action", denies_rest ? "deny" : "allow", "allow",
		allow, "deny", deny, "tls_interception",
		t.allows_names || json_array_size(rules) > 0 ? "on" : "off",
		"network_credential_rules", rules);
	return normalise(c, "network.policy", policy, &out->policy);
}

int e2b_network_read_metadata(struct call *c, json_t *metadata,
			      struct e2b_network *out)
{
	const char *text =
		json_string_value(json_object_get(metadata, POLICY_KEY));

	if (text == NULL)
		return 0;
	if (!out->is_plain)
		return call_fail(c, API_INVALID,
				 "give " POLICY_KEY
				 " in metadata or network options, not both");

	AUTO(json_freep)
	json_t *policy = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
	if (policy == NULL)
		return call_fail(c, API_INVALID,
				 POLICY_KEY
				 " in metadata must be a policy in JSON");
	json_object_del(metadata, POLICY_KEY);
	return normalise(c, POLICY_KEY, policy, &out->policy);
}
