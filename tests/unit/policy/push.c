#include "policy/push.h"

#include "policy/within.h"
#include "unit/unit.h"

#define HOST "domain: git.example, "
#define AGENT HOST "repository: me/app, branches: ['agent/*']"

/* terms may be NULL, for no rule. */
static int parse(const char *terms, struct policy **out, struct err *e)
{
	AUTO(freep)
	char *text = xasprintf(
		"egress: {default_action: deny, allow: [{domain: git.example}]}\n"
		"tls_interception: on\n"
		"git_push_rules: [%s%s%s]\n",
		terms != NULL ? "{" : "", terms != NULL ? terms : "",
		terms != NULL ? "}" : "");

	return policy_parse(slice_str(text), out, e);
}

static struct policy_request request(const char *line)
{
	static const struct endpoint to = {{.text = "git.example"}, PORT_HTTPS};
	struct slice target = slice_str(line), method = slice_cut(&target, ' ');

	return (struct policy_request){.dest.to = &to,
				       .tls = true,
				       .method = method,
				       .target = target};
}

TEST(bad_rules_are_refused)
{
	static const char *const rows[][2] = {
		{"domain: git.example", "branches"},
		{HOST "branches: [refs/heads/x]", "leave out refs/heads/"},
		{HOST "branches: ['*/*']", "at most one *"},
		{HOST "branches: [], tags: ['a b']", "a name that git takes"},
		{HOST "branches: [], repository: 'me/*'", "one repository"},
		{HOST "branches: [], repository: me/../x", "one repository"},
		{AGENT ", deletions: yes", "allow"},
		{AGENT ", force: deny", "unknown key"},
	};

	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		struct policy *p = NULL;
		struct err e;

		assert_int_equal(parse(rows[i][0], &p, &e), -1);
		assert_contains(e.text, rows[i][1]);
	}
}

TEST(a_rule_needs_tls_to_be_opened)
{
	struct policy *p = NULL;
	struct err e;

	assert_int_equal(policy_parse(S("egress: {default_action: allow}\n"
					"git_push_rules: [{" AGENT "}]"),
				      &p, &e),
			 -1);
	assert_contains(e.text, "a push rule");
}

TEST(no_spelling_of_a_push_goes_unread)
{
	static const char *const rows[][2] = {
		{"GET /me/app.git/info/refs?service=git-receive-pack",
		 "passes"},
		{"POST /me/app.git/git-upload-pack", "passes"},
		{"POST /me/app.git/info/lfs/objects/batch", "passes"},
		{"POST /me/app2.git/git-receive-pack", "passes"},
		{"POST /me/app.git/git-receive-pack", "is read"},
		{"POST /me/app/git-receive-pack", "is read"},
		{"POST /ME/App.git/git-receive-pack", "is read"},
		{"POST /me/%61pp.git/git-receive-pack", "is refused"},
		{"POST /me//app.git/git-receive-pack", "is refused"},
		{"POST /me/x/../app.git/git-receive-pack", "is refused"},
		{"POST /me/app.git/git-receive-pack/", "is refused"},
		{"POST /me/app.git/git-receive-pack?x", "is refused"},
		{"POST /me/app.git/git-receive-pack/git-upload-pack",
		 "is refused"},
		{"POST /me/app/_edit/main/git-upload-pack", "is refused"},
		{"POST /me/app/_edit/main/git-receive-pack", "is refused"},
		{"POST /me/app/.git/git-receive-pack", "is read"},
		{"GET /me/app.git/git-receive-pack", "is refused"},
		{"PUT /me/app.git/refs/heads/main", "is refused"},
		{"POST /me/app/edit/main/file", "is refused"},
	};
	AUTO(policy_freep) struct policy *p = NULL;
	struct err e;

	assert_int_equal(parse(AGENT, &p, &e), 0);
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		struct policy_request req = request(rows[i][0]);
		struct decision d;

		policy_decide(p, &req, &d);

		const char *fate = d.push ? "is read" : "passes";

		if (strcmp(d.verdict.allow ? fate : "is refused", rows[i][1]) !=
		    0)
			fail_msg("expected that %s %s", rows[i][0], rows[i][1]);
	}
}

TEST(a_star_is_as_in_a_refspec)
{
	static const struct {
		const char *ref;
		bool allowed;
	} rows[] = {
		{"refs/heads/agent/x", true},
		{"refs/heads/agent/x/y", true},
		{"refs/heads/a-b-a", true},
		{"refs/heads/dev", true},
		{"refs/heads/a-a", false},
		{"refs/heads/dev2", false},
		{"refs/heads/Agent/x", false},
		{"refs/heads/x/agent/x", false},
		{"refs/tags/agent/x", false},
		{"refs/for/agent/x", false},
		{"agent/x", false},
	};
	struct policy_request req = request("POST /any/git-receive-pack");
	AUTO(policy_freep) struct policy *p = NULL;
	struct push_denial why;
	struct err e;

	assert_int_equal(
		parse(HOST "branches: ['agent/*', 'a-*-a', dev]", &p, &e), 0);
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		struct push_update u = {slice_str(rows[i].ref)};

		if (policy_allows_push(p, &req, &u, &why) != rows[i].allowed)
			fail_msg("%s", rows[i].ref);
	}
}

TEST(a_ceilings_rule_must_be_kept_or_narrowed)
{
	static const struct {
		const char *terms;
		int result;
	} rows[] = {
		{AGENT, 0},
		{HOST "branches: ['agent/7/*', agent/x]", 0},
		{HOST "branches: []", 0},
		{NULL, -1},
		{HOST "branches: ['*']", -1},
		{HOST "branches: ['agent*']", -1},
		{HOST "repository: me/other, branches: []", -1},
		{"domain: other.example, branches: []", -1},
		{AGENT ", tags: [v1]", -1},
		{AGENT ", deletions: allow", -1},
		{AGENT ", push_options: allow", -1},
	};
	AUTO(policy_freep) struct policy *ceiling = NULL;
	struct err e;

	assert_int_equal(parse(AGENT, &ceiling, &e), 0);
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		AUTO(policy_freep) struct policy *p = NULL;

		assert_int_equal(parse(rows[i].terms, &p, &e), 0);
		assert_int_equal(policy_within(p, ceiling, &e), rows[i].result);
	}
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_rules_are_refused),
		cmocka_unit_test(a_rule_needs_tls_to_be_opened),
		cmocka_unit_test(no_spelling_of_a_push_goes_unread),
		cmocka_unit_test(a_star_is_as_in_a_refspec),
		cmocka_unit_test(a_ceilings_rule_must_be_kept_or_narrowed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
