/* --allow and --with. */
#include "unit/policy/fixture.h"

static void add_preset(struct policy *p, const char *name)
{
	struct err e;

	if (policy_add_preset(p, name, &e) < 0)
		fail_msg("%s: %s", name, e.text);
}

TEST(allow_takes_every_kind_of_host)
{
	static const struct {
		const char *given, *entry;
	} cases[] = {
		{"A.com.", "{\"domain\": \"a.com\", \"ports\": [80, 443]}"},
		{"a.com:22", "{\"domain\": \"a.com\", \"ports\": [22]}"},
		{"*.a.com:1",
		 "{\"wildcard_domain\": \"*.a.com\", \"ports\": [1]}"},
		{"192.0.2.1:53", "{\"ip\": \"192.0.2.1\", \"ports\": [53]}"},
		{"192.0.2.9/24:25",
		 "{\"cidr\": \"192.0.2.0/24\", \"ports\": [25]}"},
		{"2001:db8::1",
		 "{\"ip\": \"2001:db8::1\", \"ports\": [80, 443]}"},
		{"[2001:db8::1]:22",
		 "{\"ip\": \"2001:db8::1\", \"ports\": [22]}"},
		{"2001:db8::/32",
		 "{\"cidr\": \"2001:db8::/32\", \"ports\": [80, 443]}"},
		{"[2001:db8::/32]:1",
		 "{\"cidr\": \"2001:db8::/32\", \"ports\": [1]}"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = policy_new();
		struct err e;

		assert_int_equal(
			policy_add_allow(p, slice_str(cases[i].given), &e), 0);
		AUTO(freep) char *json = normal_form(p);
		assert_contains(json, cases[i].entry);
		assert_true(policy_intercepts(p));
	}
}

TEST(allow_refuses_the_rest)
{
	static const struct {
		struct slice given;
		const char *message;
	} cases[] = {
		{S_INIT(""), "not a host name"},
		{S_INIT("*"), "not a wildcard"},
		{S_INIT("*.com"), "two labels"},
		{S_INIT("https://a.com"), "not a URL"},
		{S_INIT("a.com/v1"), "not a URL"},
		{S_INIT("a.com:0"), "not a port"},
		{S_INIT("a.com:"), "not a port"},
		{S_INIT("a.com,b.com"), "not a host name"},
		{S_INIT("a.com\0.b.com"), "not a host name"},
		{S_INIT("a.com\r\nb.com"), "not a host name"},
		{S_INIT("127.1"), "ends in a number"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = policy_new();
		struct err e;

		assert_int_equal(policy_add_allow(p, cases[i].given, &e), -1);
		assert_contains(e.text, cases[i].message);
	}
}

TEST(presets_send_each_key_the_way_its_service_wants)
{
	static const struct {
		const char *preset, *host, *method, *target, *header;
	} cases[] = {
		{"github", "api.github.com", "GET", "/user",
		 "authorization: Bearer github"},
		{"github", "api.github.com", "POST", "/graphql",
		 "authorization: Bearer github"},
		{"github", "api.github.com", "DELETE",
		 "/repos/o/r/labels/a%2Fb", "authorization: Bearer github"},
		{"github", "uploads.github.com", "POST", "/repos/o",
		 "authorization: Bearer github"},
		{"github", "github.com", "POST", "/o/r.git/git-receive-pack",
		 "authorization: x-access-token:github"},
		{"github", "codeload.github.com", "GET", "/o/r/zip/main", ""},
		{"openai", "api.openai.com", "POST", "/v1/responses",
		 "authorization: Bearer openai"},
		{"anthropic", "api.anthropic.com", "POST", "/v1/messages",
		 "x-api-key: anthropic"},
		{"stripe", "api.stripe.com", "DELETE", "/v1/customers/c",
		 "authorization: Bearer stripe"},
		{"stripe", "files.stripe.com", "POST", "/v1/files",
		 "authorization: Bearer stripe"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = policy_new();
		AUTO(buf_fini) struct buf sent = buf_new(KIB);

		add_preset(p, cases[i].preset);
		struct decision d = decide(p, cases[i].host, cases[i].method,
					   cases[i].target);

		for (size_t j = 0; j < d.nbindings; j++) {
			const struct binding *b = d.bindings[j];

			buf_printf(&sent, "%s: ", b->header);
			if (b->basic_user != NULL)
				buf_printf(&sent, "%s:", b->basic_user);
			buf_printf(&sent, "%s%s%s", b->prefix, b->reference,
				   b->suffix);
		}
		assert_true(d.verdict.allow);
		assert_slice(buf_slice(&sent), cases[i].header);
		assert_false(admit(p, "a.com", NULL).verdict.allow);
	}
}

TEST(a_download_host_takes_no_upload)
{
	AUTO(policy_freep) struct policy *p = policy_new();

	add_preset(p, "github");
	assert_false(decide(p, "objects.githubusercontent.com", "PUT", "/x")
			     .verdict.allow);
}

TEST(presets_combine_and_repeat)
{
	AUTO(policy_freep) struct policy *p = policy_new();
	AUTO(buf_fini) struct buf names = buf_new(KIB);

	add_preset(p, "anthropic");
	add_preset(p, "github");
	add_preset(p, "openai");
	add_preset(p, "stripe");
	AUTO(freep) char *once = normal_form(p);
	add_preset(p, "github");
	AUTO(freep) char *twice = normal_form(p);
	assert_string_equal(twice, once);

	for (size_t i = 0; policy_placeholder_env(p, i) != NULL; i++)
		buf_printf(&names, "%s ", policy_placeholder_env(p, i));
	assert_slice(buf_slice(&names),
		     "ANTHROPIC_API_KEY GH_TOKEN GITHUB_TOKEN "
		     "OPENAI_API_KEY STRIPE_API_KEY STRIPE_SECRET_KEY ");
}

TEST(all_presets_go_together)
{
	AUTO(policy_freep) struct policy *p = policy_new();

	for (size_t i = 0; policy_preset_name(i) != NULL; i++)
		add_preset(p, policy_preset_name(i));
	assert_int_equal(decide(p, "gitlab.com", "GET", "/api").nbindings, 1);
}

TEST(the_files_denies_and_default_still_hold)
{
	AUTO(policy_freep)
	struct policy *p = load(DENY("{domain: github.com}"));
	struct err e;

	add_preset(p, "github");
	assert_int_equal(policy_add_allow(p, S("github.com"), &e), 0);
	assert_false(admit(p, "github.com", NULL).verdict.allow);
	assert_true(admit(p, "a.com", NULL).verdict.allow);
	assert_int_equal(decide(p, "api.github.com", "GET", "/").nbindings, 1);
}

TEST(a_preset_that_cannot_apply_is_refused)
{
	static const struct {
		const char *policy, *name, *message;
	} cases[] = {
		{ALLOW(""), "githb", "did you mean \"github\""},
		{ALLOW(""), "nothing", "one of: anthropic, "},
		{ALLOW("") EXEMPT("{wildcard_domain: '*.openai.com'}"),
		 "openai", "api.openai.com cannot be applied"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = load(cases[i].policy);
		struct err e;

		assert_int_equal(policy_add_preset(p, cases[i].name, &e), -1);
		assert_contains(e.text, cases[i].message);
		assert_null(strstr(e.text, "line"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(allow_takes_every_kind_of_host),
		cmocka_unit_test(allow_refuses_the_rest),
		cmocka_unit_test(
			presets_send_each_key_the_way_its_service_wants),
		cmocka_unit_test(a_download_host_takes_no_upload),
		cmocka_unit_test(presets_combine_and_repeat),
		cmocka_unit_test(all_presets_go_together),
		cmocka_unit_test(the_files_denies_and_default_still_hold),
		cmocka_unit_test(a_preset_that_cannot_apply_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
