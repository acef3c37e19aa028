/*
 * Random policies against a model. Its world is so small that each field of a
 * rule is a set, written out by hand as a mask, and a match is four bit tests.
 */
#include "unit/policy/fixture.h"

#define POLICIES 1500
#define ENTRIES_MAX 4

static const char *const hosts[] = {"a.com",	    "x.a.com",	 "y.x.a.com",
				    "xa.com",	    "192.0.2.1", "192.0.2.129",
				    "[2001:db8::1]"};
static const unsigned ports[] = {80, 443, 22, 9};
static const char *const methods[] = {"GET", "PUT", "TRACE"};
static const char *const paths[] = {"/", "/v1", "/v1/x?y", "/v10"};

#define NAMES 4 /* the first so many hosts */
#define EVERY (~0U)

struct term {
	const char *text;
	unsigned members; /* bit i: the ith of its table above */
};

static const struct term host_terms[] = {
	{"domain: a.com", 0x01},
	{"domain: X.A.com.", 0x02},
	{"wildcard_domain: '*.a.com'", 0x06},
	{"wildcard_domain: '*.x.a.com'", 0x04},
	{"ip: 192.0.2.1", 0x10},
	{"cidr: 192.0.2.200/25", 0x20},
	{"cidr: 0.0.0.0/0", 0x30},
	{"cidr: '::/0'", 0x40},
};
static const struct term port_terms[] = {{"", EVERY},
					 {"", EVERY},
					 {", ports: [443]", 0x2},
					 {", ports: [22, 80]", 0x5}};
static const struct term method_terms[] = {{"", EVERY},
					   {"", EVERY},
					   {", methods: [GET]", 0x1},
					   {", methods: [PUT, TRACE]", 0x6}};
static const struct term path_terms[] = {{"", EVERY},
					 {"", EVERY},
					 {", path_prefix: /v1", 0x6},
					 {", path_prefix: /v1/x", 0x4}};

/* A set of requests. With one bit in each mask, a single request. */
struct box {
	unsigned hosts, ports, methods, paths;
};

struct boxes {
	struct box items[ENTRIES_MAX];
	size_t count;
};

struct model {
	bool default_allow;
	struct boxes allow, deny, exempt, rules;
};

static bool meet(struct box a, struct box b)
{
	return (a.hosts & b.hosts) && (a.ports & b.ports) &&
	       (a.methods & b.methods) && (a.paths & b.paths);
}

/* The index of the first that meets the request, or -1. */
static int first(const struct boxes *list, struct box request)
{
	for (size_t i = 0; i < list->count; i++)
		if (meet(list->items[i], request))
			return (int)i;
	return -1;
}

static void random_selectors(uint64_t *seed, struct boxes *list, bool narrow,
			     struct buf *text)
{
	list->count = pick(seed, ENTRIES_MAX + 1);
	for (size_t i = 0; i < list->count; i++) {
		struct term host = PICK(seed, host_terms);
		struct term port = PICK(seed, port_terms);
		bool narrowed = narrow && host.members < 1U << NAMES;
		struct term method =
			narrowed ? PICK(seed, method_terms) : method_terms[0];
		struct term path =
			narrowed ? PICK(seed, path_terms) : path_terms[0];

		list->items[i] = (struct box){host.members, port.members,
					      method.members, path.members};
		buf_printf(text, "{%s%s%s%s},", host.text, port.text,
			   method.text, path.text);
	}
}

static void random_rules(uint64_t *seed, struct boxes *list, struct buf *text)
{
	list->count = pick(seed, ENTRIES_MAX);
	for (size_t i = 0; i < list->count; i++) {
		size_t host = pick(seed, 2), port = pick(seed, 3);
		size_t method = pick(seed, 2);
		struct term path = PICK(seed, path_terms);

		list->items[i] = (struct box){1U << host, 1U << port,
					      1U << method, path.members};
		buf_printf(text,
			   RULE("%zu", "exact_host: %s, port: %u%s",
				BINDING("a", "k", ""), "%s", ""),
			   i, hosts[host], ports[port], path.text,
			   methods[method]);
	}
}

static char *random_policy(uint64_t *seed, struct model *m)
{
	AUTO(buf_fini) struct buf text = buf_new(MIB);

	*m = (struct model){.default_allow = pick(seed, 3) == 0};
	buf_printf(&text, OPENED "egress: {default_action: %s, allow: [",
		   m->default_allow ? "allow" : "deny");
	random_selectors(seed, &m->allow, !m->default_allow, &text);
	buf_str(&text, "], deny: [");
	random_selectors(seed, &m->deny, true, &text);
	buf_str(&text, "]}\nnetwork_credential_rules: [");
	random_rules(seed, &m->rules, &text);
	buf_str(&text, "]\n");
	if (pick(seed, 3) == 0) {
		struct term host = PICK(seed, host_terms);

		m->exempt = (struct boxes){
			{{host.members, EVERY, EVERY, EVERY}}, 1};
		buf_printf(&text, EXEMPT("{%s}"), host.text);
	}
	return slice_dup(buf_slice(&text));
}

static bool needs_what_is_exempt(const struct model *m,
				 const struct boxes *list)
{
	for (size_t i = 0; i < list->count; i++) {
		struct box b = list->items[i];

		if ((b.methods != EVERY || b.paths != EVERY) &&
		    first(&m->exempt, b) >= 0)
			return true;
	}
	return false;
}

static bool check_request(const struct policy *p, const struct model *m,
			  const char *to, struct box at, size_t method,
			  size_t path)
{
	struct box request = {at.hosts, at.ports, 1U << method, 1U << path};
	bool allow = first(&m->deny, request) < 0 &&
		     (m->default_allow || first(&m->allow, request) >= 0);
	int rule = allow && at.ports != 1 ? first(&m->rules, request) : -1;
	struct decision d = decide(p, to, methods[method], paths[path]);
	struct box host = {at.hosts, EVERY, EVERY, EVERY};

	assert_int_equal(d.verdict.allow, allow);
	assert_int_equal(d.nbindings, rule >= 0);
	assert_int_equal(d.guarded, first(&m->rules, host) >= 0);
	if (rule >= 0)
		assert_int_equal(d.bindings[0]->rule_id[0], '0' + rule);
	return allow;
}

static struct admission check_destination(const struct policy *p,
					  const struct model *m, size_t host,
					  size_t port)
{
	AUTO(freep) char *to = xasprintf("%s:%u", hosts[host], ports[port]);
	struct box at = {1U << host, 1U << port, EVERY, EVERY};
	struct admission a = admit(p, to, NULL);
	bool some = false, all = true;

	for (size_t i = 0; i < ARRAY_LEN(methods); i++) {
		for (size_t j = 0; j < ARRAY_LEN(paths); j++) {
			bool allow = check_request(p, m, to, at, i, j);

			some |= allow;
			all &= allow;
		}
	}
	assert_true(a.verdict.allow || !some);
	assert_int_equal(a.intercept,
			 a.verdict.allow && first(&m->exempt, at) < 0);
	/* What passes unseen could be any request, so each must be allowed. */
	if (a.raw || (a.verdict.allow && !a.intercept))
		assert_true(all && first(&m->rules, at) < 0);
	return a;
}

static void check_host(const struct policy *p, const struct model *m,
		       size_t host)
{
	struct endpoint to = endpoint_of(hosts[host]);
	bool admitted = false, opened = false;

	for (size_t port = 0; port < ARRAY_LEN(ports); port++) {
		struct admission a = check_destination(p, m, host, port);

		admitted |= a.verdict.allow;
		opened |= a.intercept;
	}
	assert_int_equal(policy_allows_name(p, &to.host), admitted);
	assert_int_equal(policy_covers(p, &to.host), opened || !admitted);
}

TEST(decisions_agree_with_the_model)
{
	size_t accepted = 0;
	uint64_t seed = 1;

	for (size_t trial = 0; trial < POLICIES; trial++) {
		AUTO(policy_freep) struct policy *p = NULL;
		struct model m;
		AUTO(freep) char *text = random_policy(&seed, &m);
		bool unenforceable = needs_what_is_exempt(&m, &m.allow) ||
				     needs_what_is_exempt(&m, &m.deny) ||
				     needs_what_is_exempt(&m, &m.rules);
		struct err e;

		if ((policy_parse(slice_str(text), &p, &e) < 0) !=
		    unenforceable)
			fail_msg("wrongly %s:\n%s",
				 unenforceable ? "accepted" : "refused", text);
		if (unenforceable)
			continue;
		/* The gateway judges by the normal form. */
		AUTO(freep) char *json = normal_form(p);
		AUTO(policy_freep) struct policy *again = load(json);

		for (size_t host = 0; host < ARRAY_LEN(hosts); host++)
			check_host(trial % 2 == 0 ? p : again, &m, host);
		accepted++;
	}
	assert_in_range(accepted, POLICIES / 2, POLICIES - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(decisions_agree_with_the_model),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
