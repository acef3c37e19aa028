/* Spellings of a path, against an allowed prefix and a denied one. */
#include "unit/policy/fixture.h"

static bool is_allowed(const char *policy, const char *target)
{
	AUTO(policy_freep) struct policy *p = load(policy);

	return decide(p, "a.com", "GET", target).verdict.allow;
}

static bool stays_under(const char *prefix, const char *target)
{
	AUTO(freep)
	char *text = xasprintf(
		ALLOW("{domain: a.com, path_prefix: '%s'}") OPENED, prefix);

	return is_allowed(text, target);
}

static bool may_reach(const char *prefix, const char *target)
{
	AUTO(freep)
	char *text = xasprintf(
		DENY("{domain: a.com, path_prefix: '%s'}") OPENED, prefix);

	return !is_allowed(text, target);
}

/* targets are separated by spaces. */
static void expect(bool (*test)(const char *, const char *), const char *prefix,
		   bool outcome, const char *targets)
{
	for (struct slice rest = slice_str(targets); rest.len > 0;) {
		AUTO(freep) char *target = slice_dup(slice_cut(&rest, ' '));

		if (test(prefix, target) != outcome)
			fail_msg("%s against %s", target, prefix);
	}
}

TEST(a_prefix_is_whole_segments)
{
	expect(stays_under, "/v1", true, "/v1 /v1/ /v1/x /v1?x /v1?/../x");
	expect(stays_under, "/v1", false, "/ /v /v10 /V1 /v1.json /x/v1 v1 *");
	expect(stays_under, "/v1/", true, "/v1/ /v1/x /v1/%20");
	expect(stays_under, "/v1/", false, "/v1 /v1%2fx");
	expect(stays_under, "/", true, "/ /x /%2e%2e/%00");
}

TEST(no_spelling_escapes_an_allowed_prefix)
{
	expect(stays_under, "/v1", false,
	       "/v1/.. /v1/../x /v1/./../x /v1//../x /v1/a/../../x /v1/.../x "
	       "/v1/%2e%2e/x /v1/.%2E/x /v1/..%2fx /v1/%2e%2e%2fx "
	       "/v1/%252e%252e/x /v1/%25252e%25252e%25252fx /v1/%%32%65%%32%65/x "
	       "/v1/..;/x /v1/..;a=b/x /v1/..%3b/x /v1/;a/../x /v1/;a%2fb/../x "
	       "/v1/..\\x /v1/..%5cx /v1/a\\..\\..\\x /v1/a%2fb/../../x "
	       "/v1/..%20/x /v1/.%09./x /v1/..%00/x /v1/..%3f /v1/..%23 /v1/..#x "
	       "/v1/%c0%ae%c0%ae/x /v1/%e0%80%ae%e0%80%ae/x /v1/%u002e%u002e/x "
	       "/v1/%ef%bc%8e%ef%bc%8e/x /v1/%e2%80%a5/x "
	       "/v1%2fx /v1;a/x /v1\\x /%761/x //v1/x /./v1/x /x/../v1");
}

TEST(harmless_spellings_stay_allowed)
{
	expect(stays_under, "/v1", true,
	       "/v1/a%20b /v1/group%2Fproject /v1/100%25 /v1/100% /v1/a;v=2 "
	       "/v1/.well-known /v1/main...topic /v1/a..b /v1/caf%C3%A9 "
	       "/v1/caf%E9 /v1/a/%2e%2e/b /v1//a /v1/%25user");
	expect(stays_under, "/caf\u00e9/a b", true, "/caf%C3%A9/a%20b/x");
}

TEST(an_npm_scope_may_end_in_an_encoded_slash)
{
	expect(stays_under, "/@org", true,
	       "/@org%2fpkg /@org%2Fpkg /@org/pkg/-/p.tgz");
	expect(stays_under, "/npm/@org/", true, "/npm/@org%2fpkg");
	expect(stays_under, "/@org/pkg", true, "/@org%2fpkg /@org%2fpkg/1.0.0");
	expect(stays_under, "/@org/pkg", false, "/@org%2fpkg2 /@org%2fpkg%2fx");
	expect(stays_under, "/@org", false,
	       "/@org2%2fpkg /@org%252fpkg /@org%2f..%2fx /@org%2fpkg/../x");
	expect(stays_under, "/@org/", false, "/@org%2fpkg/../x");
	expect(may_reach, "/@org/pkg", true, "/@org%2fpkg /%40org%2Fpkg");
}

TEST(no_spelling_dodges_a_denied_prefix)
{
	expect(may_reach, "/api/admin", true,
	       "/api/admin /api/admin/x /api/admin?x /API/Admin /api/admin#x "
	       "//api//admin /./api/./admin /api/x/../admin /../api/admin "
	       "/%61pi/%61dmin /api/%2561dmin /api%2fadmin /api%252Fadmin "
	       "/api;v=1/admin;x /api/;/admin /api;a%2fb/admin /api/x/..;/admin "
	       "/api\\admin /api%5cadmin /api/admin. /api/admin%20 /api/%20admin "
	       "/api/admin%00.png /api/ad%09min /api/admin%3f /api/%u0061dmin "
	       "/api%c0%afadmin /api%ef%bc%8fadmin //host/api/admin "
	       "/\\host/api/admin https://a.com/api/admin");
	expect(may_reach, "/admin/", true, "/admin /admin/");
	expect(may_reach, "/", true, "/ /x *");
}

TEST(a_deny_leaves_other_paths_alone)
{
	expect(may_reach, "/api/admin", false,
	       "/ /api /api/administer /api/x/admin /x/api/admin /api/a%2fadmin "
	       "/api/x;v=1/admin /api/x/../y /api?/admin /api/@org%2fpkg");
}

TEST(a_deny_holds_inside_an_allow)
{
	static const char both[] = "/v1//%256beys;x /v1/a/../keys";

	expect(stays_under, "/v1", true, both);
	expect(may_reach, "/v1/keys", true, both);
	expect(may_reach, "/v1/keys", false,
	       "/v1/group%2Fproject /v1/%2e%2e/admin /v1/..;/admin");
}

static char *long_path(const char *start, size_t len, const char *end)
{
	return xasprintf("%s%0*d%s", start,
			 (int)(len - strlen(start) - strlen(end)), 0, end);
}

TEST(length_hides_nothing)
{
	AUTO(freep) char *plain = long_path("/v1/", 60000, "");
	AUTO(freep) char *climbing = long_path("/v1/", 60000, "/../../admin");
	AUTO(freep) char *longest = long_path("/", 2048, "");
	AUTO(freep) char *too_long = long_path("/", 2049, "");
	AUTO(policy_freep)
	struct policy *p = load(DENY("") OPENED RULES(RULE(
		"r", "exact_host: a.com", BINDING("a", "k", ""), "GET", "")));

	assert_true(stays_under("/v1", plain));
	assert_false(may_reach("/admin", plain));
	assert_false(stays_under("/v1", climbing));
	assert_true(may_reach("/admin", climbing));
	assert_int_equal(decide(p, "a.com", "GET", longest).nbindings, 1);
	assert_int_equal(decide(p, "a.com", "GET", too_long).nbindings, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_prefix_is_whole_segments),
		cmocka_unit_test(no_spelling_escapes_an_allowed_prefix),
		cmocka_unit_test(harmless_spellings_stay_allowed),
		cmocka_unit_test(an_npm_scope_may_end_in_an_encoded_slash),
		cmocka_unit_test(no_spelling_dodges_a_denied_prefix),
		cmocka_unit_test(a_deny_leaves_other_paths_alone),
		cmocka_unit_test(a_deny_holds_inside_an_allow),
		cmocka_unit_test(length_hides_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
