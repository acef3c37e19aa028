/*
 * Worked cases, and then random pairs: whenever one policy is said to be within
 * another, the deciding functions must agree on every request of a small world.
 */
#include "policy/within.h"

#include "unit/policy/fixture.h"

#define PAIRS 12000
#define ENTRIES_MAX 3

#define A_COM ALLOW("{domain: a.com}")
#define KEY(path, secret, methods, more)                                       \
	RULE("r", "exact_host: a.com, path_prefix: " path,                     \
	     BINDING("a", secret, ""), methods, more)
#define FOREIGN "foreign_credentials: allow"

static const struct {
	const char *policy, *ceiling, *refusal;
} cases[] = {
	{ALLOW(""), OPENED A_COM RULES(KEY("/", "k", "GET", "")), NULL},
	{ALLOW("{domain: x.a.com}"), ALLOW("{wildcard_domain: '*.a.com'}"),
	 NULL},
	{A_COM, ALLOW("{wildcard_domain: '*.a.com'}"),
	 "egress.allow[0] (domain a.com) allows more"},
	{DENY(""), A_COM, "egress.default_action"},
	{ALLOW("{domain: a.com, ports: [80, 443]}"),
	 ALLOW("{domain: a.com, ports: [80]}, {domain: a.com, ports: [443]}"),
	 NULL},
	{ALLOW("{domain: a.com, ports: [22]}"), A_COM, "neither TLS nor HTTP"},
	{OPENED ALLOW("{domain: a.com, path_prefix: /v1/x, methods: [GET]}"),
	 OPENED ALLOW("{domain: a.com, path_prefix: /v1}"), NULL},
	{OPENED ALLOW("{domain: a.com, path_prefix: /v10}"),
	 OPENED ALLOW("{domain: a.com, path_prefix: /v1}"), "path_prefix /v10"},
	{OPENED ALLOW("{domain: a.com, path_prefix: '/v1/..;/x'}"),
	 OPENED ALLOW("{domain: a.com, path_prefix: /v1}"), "allows more"},
	{A_COM, DENY("{domain: b.com}"), NULL},
	{A_COM, DENY("{cidr: 192.0.2.0/24}"),
	 "the ceiling's egress.deny[0] (cidr 192.0.2.0/24) must be kept"},
	{DENY(""), OPENED DENY(""), "tls_interception is off"},
	{A_COM, OPENED A_COM, "add tls_interception: on"},
	{A_COM, OPENED A_COM EXEMPT("{domain: a.com}"), NULL},
	{OPENED A_COM EXEMPT("{domain: a.com}"), OPENED A_COM,
	 "tls_interception_exemptions[0]"},
	{OPENED A_COM RULES(KEY("/v1/x", "k", "GET", "")),
	 OPENED A_COM RULES(KEY("/v1", "k", "GET, PUT", "")), NULL},
	{OPENED A_COM RULES(KEY("/v1", "other", "GET", "")),
	 OPENED A_COM RULES(KEY("/v1", "k", "GET", "")), "sends secret other"},
	{OPENED A_COM RULES(KEY("/", "k", "GET", "")),
	 OPENED A_COM RULES(KEY("/v1", "weak", "GET", "")
				    KEY("/", "k", "GET", "")),
	 "sends secret k"},
	{OPENED A_COM RULES(KEY("/", "k", "GET", FOREIGN)),
	 OPENED A_COM RULES(KEY("/", "k", "GET", "")), "foreign credentials"},
	{OPENED A_COM, OPENED A_COM RULES(KEY("/", "k", "GET", "")),
	 "network_credential_rules[0]"},
};

TEST(refusals_name_what_exceeds)
{
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = load(cases[i].policy);
		AUTO(policy_freep) struct policy *c = load(cases[i].ceiling);
		struct err e = {.text = "accepted"};

		if (policy_within(p, c, &e) < 0)
			assert_int_equal(e.code, ERR_DENIED);
		assert_contains(e.text, cases[i].refusal != NULL
						? cases[i].refusal
						: "accepted");
	}
}

/* A policy is a choice of one term for each gene; a child differs in a few. */
struct genes {
	uint8_t at[96];
	size_t next;
};

#define GENE(g, terms) ((terms)[(g)->at[(g)->next++] % ARRAY_LEN(terms)])

static const bool seldom[] = {true, false, false, false};
static const bool often[] = {true, false};
static const char *const host_terms[] = {
	"domain: a.com",   "domain: a.com",
	"domain: x.a.com", "wildcard_domain: '*.a.com'",
	"ip: 192.0.2.1",   "cidr: 192.0.2.0/24"};
static const char *const port_terms[] = {"", "", ", ports: [443]",
					 ", ports: [22, 443]"};
static const char *const narrow_terms[] = {"",
					   "",
					   "",
					   "",
					   ", methods: [GET]",
					   ", methods: [GET, PUT]",
					   ", path_prefix: /v1",
					   ", path_prefix: /v1/x"};

static void put_selectors(struct genes *g, const bool present[static 2],
			  struct buf *out)
{
	for (size_t i = 0; i < ENTRIES_MAX; i++) {
		const char *host = GENE(g, host_terms);
		const char *ports = GENE(g, port_terms);
		const char *narrow = GENE(g, narrow_terms);

		if (present[GENE(g, seldom)])
			buf_printf(out, "{%s%s%s},", host, ports,
				   strstr(host, "domain") ? narrow : "");
	}
}

static void put_rules(struct genes *g, struct buf *out)
{
	static const char *const hosts[] = {"a.com", "a.com", "a.com, port: 22",
					    "x.a.com"};
	static const char *const paths[] = {"", ", path_prefix: /v1",
					    ", path_prefix: /v1/x"};
	static const char *const methods[] = {"GET", "PUT", "GET, PUT"};
	static const char *const bindings[] = {
		BINDING("a", "k", ""), BINDING("a", "j", ""),
		BINDING("a", "k", "format: 'x {secret}'"),
		BINDING("a", "k", "") BINDING("b", "k", "")};

	for (size_t i = 0; i < ENTRIES_MAX; i++) {
		const char *host = GENE(g, hosts), *path = GENE(g, paths);
		const char *binding = GENE(g, bindings);
		const char *method = GENE(g, methods);
		const char *foreign = GENE(g, often) ? FOREIGN : "";

		if (GENE(g, often))
			buf_printf(
				out,
				RULE("r", "exact_host: %s%s", "%s", "%s", "%s"),
				host, path, binding, method, foreign);
	}
}

/* NULL if the text is not a valid policy. */
static struct policy *grow(struct genes g, struct buf *text)
{
	struct policy *p = NULL;
	struct err e;
	bool closed = GENE(&g, seldom), exempts = GENE(&g, seldom);
	const char *exempt = GENE(&g, host_terms);

	buf_str(text, closed ? "" : OPENED);
	if (exempts)
		buf_printf(text, EXEMPT("{%s}"), exempt);
	buf_printf(text, "egress: {default_action: %s, allow: [",
		   GENE(&g, seldom) ? "allow" : "deny");
	put_selectors(&g, (const bool[]){true, false}, text);
	buf_str(text, "], deny: [");
	put_selectors(&g, (const bool[]){false, true}, text);
	buf_str(text, "]}\nnetwork_credential_rules: [");
	if (!closed)
		put_rules(&g, text);
	buf_str(text, "]\n");
	return policy_parse(buf_slice(text), &p, &e) == 0 ? p : NULL;
}

static bool adds(const struct decision *d, const struct binding *b)
{
	for (size_t i = 0; i < d->nbindings; i++)
		if (strcmp(d->bindings[i]->header, b->header) == 0)
			return !strcmp(d->bindings[i]->reference,
				       b->reference) &&
			       !strcmp(d->bindings[i]->prefix, b->prefix);
	return false;
}

/* Each of these says how p goes beyond c, or returns NULL. */
static const char *request_excess(const struct policy *p,
				  const struct policy *c,
				  const struct policy_request *req)
{
	struct decision mine, limit;

	policy_decide(p, req, &mine);
	if (!mine.verdict.allow)
		return NULL;
	policy_decide(c, req, &limit);
	if (!limit.verdict.allow)
		return "a request passes";
	for (size_t i = 0; i < mine.nbindings; i++)
		if (!adds(&limit, mine.bindings[i]))
			return "a credential is added";
	return limit.guarded && !mine.guarded ? "the guard is lifted" : NULL;
}

static const char *destination_excess(const struct policy *p,
				      const struct policy *c,
				      struct destination d)
{
	static const char *const methods[] = {"GET", "PUT", "POST"};
	static const char *const paths[] = {"/", "/v1", "/v1/x", "/v1/y/../x"};
	struct addr resolved = addr_from_v4(0xc0000201);
	struct admission mine, limit;
	const char *excess = NULL;

	policy_admit(p, d, &mine);
	if (!mine.verdict.allow)
		return NULL;
	policy_admit(c, d, &limit);
	if (!limit.verdict.allow)
		return "a connection passes";
	if (mine.raw && !limit.raw)
		return "raw bytes pass";
	if (limit.intercept && !mine.intercept)
		return "TLS stays unopened";
	if (!d.to->host.is_addr &&
	    policy_denies_addr(c, &resolved, d.to->port) != NULL &&
	    policy_denies_addr(p, &resolved, d.to->port) == NULL)
		return "a name leads to a denied address";
	for (size_t i = 0; i < ARRAY_LEN(methods); i++)
		for (size_t j = 0; j < ARRAY_LEN(paths) && !excess; j++)
			excess = request_excess(
				p, c,
				&(struct policy_request){d, d.to->port != 80,
							 slice_str(methods[i]),
							 slice_str(paths[j])});
	return excess;
}

static const char *any_excess(const struct policy *p, const struct policy *c)
{
	static const char *const places[][2] = {
		{"a.com"},
		{"x.a.com"},
		{"y.a.com"},
		{"b.com"},
		{"192.0.2.1"},
		{"192.0.2.2"},
		{"192.0.2.1", "a.com"},
		{"192.0.2.2", "x.a.com"},
	};
	static const uint16_t ports[] = {80, 443, 22, 9};
	const char *excess = NULL;

	for (size_t i = 0; i < ARRAY_LEN(places); i++) {
		const char *claim = places[i][1];
		struct endpoint to = endpoint_of(places[i][0]);
		struct endpoint name = claim ? endpoint_of(claim) : to;
		struct destination d = {&to, claim ? &name.host : NULL};

		for (size_t j = 0; j < ARRAY_LEN(ports) && !excess; j++) {
			to.port = ports[j];
			excess = destination_excess(p, c, d);
		}
	}
	return excess;
}

struct tally {
	size_t accepted, refused;
};

static void check_pair(struct genes parent, struct genes child, struct tally *t)
{
	AUTO(buf_fini) struct buf text = buf_new(MIB);
	AUTO(buf_fini) struct buf limit = buf_new(MIB);
	AUTO(policy_freep) struct policy *c = grow(parent, &limit);
	AUTO(policy_freep) struct policy *p = c ? grow(child, &text) : NULL;
	struct err e;

	if (p == NULL || slice_eq(buf_slice(&text), buf_slice(&limit)))
		return;
	if (policy_within(c, c, &e) < 0)
		fail_msg("%s:\n%.*s", e.text, SLICE_FMT(buf_slice(&limit)));
	if (policy_within(p, c, &e) < 0) {
		t->refused++;
		return;
	}
	t->accepted++;

	const char *excess = any_excess(p, c);

	if (excess != NULL)
		fail_msg("%s under\n%.*s\nbut not under\n%.*s", excess,
			 SLICE_FMT(buf_slice(&text)),
			 SLICE_FMT(buf_slice(&limit)));
}

TEST(what_is_accepted_grants_nothing_more)
{
	struct tally t = {0};
	uint64_t seed = 1;

	for (size_t trial = 0; trial < PAIRS; trial++) {
		struct genes parent = {0};

		for (size_t i = 0; i < sizeof(parent.at); i++)
			parent.at[i] = (uint8_t)pick(&seed, 240);

		struct genes child = parent;

		for (size_t i = 0; i < 6; i++)
			child.at[pick(&seed, sizeof(child.at))] =
				(uint8_t)pick(&seed, 240);
		check_pair(parent, child, &t);
	}
	assert_true(t.accepted > PAIRS / 12 && t.refused > PAIRS / 12);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(refusals_name_what_exceeds),
		cmocka_unit_test(what_is_accepted_grants_nothing_more),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
