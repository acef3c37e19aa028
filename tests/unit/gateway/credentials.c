#include "gateway/credentials.h"

#include "crypto/secret.h"
#include "unit/gateway/support.h"

#define SECRET "canary-0123456789"

static const struct binding whole = {
	.header = "x-key", .reference = "token", .prefix = "", .suffix = ""};
static const struct binding wrapped = {.header = "x-wrapped",
				       .reference = "other",
				       .prefix = "a=",
				       .suffix = "; b"};
static const struct binding basic = {
	.header = "authorization", .reference = "token", .basic_user = "git"};

static void credentials_freep(struct credentials **c)
{
	credentials_free(*c);
}

static void set(struct credentials *c, const char *reference,
		enum lease_state state, const char *value)
{
	struct err e;

	assert_int_equal(credentials_set(c, slice_str(reference), state,
					 slice_str(value), &e),
			 0);
}

static void assert_sent(const struct credentials *c, const struct binding *b,
			const char *expected)
{
	AUTO(http_msg_fini) struct http_msg head = {0};
	const struct decision d = {.bindings = {b}, .nbindings = 1};
	struct refusal why;

	assert_int_equal(credentials_check(c, &d, &why), 0);
	credentials_inject(c, &d, &head);
	assert_fields(&head, expected);
	assert_true(head.fields[0].secret);
}

static void assert_refused(const struct credentials *c, const struct binding *b,
			   const char *reason)
{
	const struct decision d = {.bindings = {b}, .nbindings = 1};
	struct refusal why;

	assert_int_equal(credentials_check(c, &d, &why), -1);
	assert_int_equal(why.status, 403);
	assert_string_equal(why.reason, reason);
	assert_contains(why.remedy, "airlock secret set token");
}

TEST(each_form_of_binding)
{
	static const struct {
		const struct binding *binding;
		const char *secret, *field;
	} cases[] = {
		{&whole, SECRET, "x-key: " SECRET "\n"},
		{&whole, " a b ", "x-key: a b\n"},
		{&wrapped, "%s{secret}", "x-wrapped: a=%s{secret}; b\n"},
		{&basic, "a", "authorization: Basic Z2l0OmE=\n"},
		{&basic, "ab", "authorization: Basic Z2l0OmFi\n"},
		{&basic, "a\r\n", "authorization: Basic Z2l0OmENCg==\n"},
	};
	AUTO(credentials_freep) struct credentials *c = credentials_new();

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		set(c, cases[i].binding->reference, LEASE_PRESENT,
		    cases[i].secret);
		assert_sent(c, cases[i].binding, cases[i].field);
	}
}

TEST(a_secret_that_cannot_be_used_is_refused_by_name)
{
	static const struct {
		enum lease_state state;
		const char *value, *reason;
	} cases[] = {
		{LEASE_MISSING, "", "the secret token is not set"},
		{LEASE_MISSING, SECRET, "the secret token is not set"},
		{LEASE_PRESENT, "", "the secret token is not set"},
		{LEASE_FORBIDDEN, "",
		 "the secret token may not be sent to this host"},
		{LEASE_DAMAGED, "", "the secret token is damaged"},
		{LEASE_PRESENT, "a\r\nb: c",
		 "the secret token cannot be put in a header"},
	};
	AUTO(credentials_freep) struct credentials *c = credentials_new();

	assert_refused(c, &whole, "the secret token is not set");
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		set(c, "token", LEASE_PRESENT, SECRET);
		set(c, "token", cases[i].state, cases[i].value);
		assert_refused(c, &whole, cases[i].reason);
	}
}

TEST(one_missing_secret_refuses_the_request)
{
	AUTO(credentials_freep) struct credentials *c = credentials_new();
	const struct decision d = {.bindings = {&whole, &wrapped},
				   .nbindings = 2};
	struct refusal why;

	set(c, "token", LEASE_PRESENT, SECRET);
	assert_int_equal(credentials_check(c, &d, &why), -1);
	assert_contains(why.reason, "other");
}

TEST(a_secret_that_has_gone_is_not_sent_and_still_masked)
{
	AUTO(credentials_freep) struct credentials *c = credentials_new();
	AUTO(arena_fini) struct arena arena = {0};
	struct slice echo = S(SECRET " canary-successor");

	set(c, "token", LEASE_PRESENT, SECRET);
	set(c, "token", LEASE_PRESENT, "canary-successor");
	credentials_clear(c);
	assert_refused(c, &whole, "the secret token is not set");
	assert_int_equal(scrub_text(credentials_scrubber(c), &echo, &arena), 2);
}

TEST(secrets_and_values_are_bounded)
{
	AUTO(credentials_freep) struct credentials *c = credentials_new();
	AUTO(freep) char *longest = xasprintf("%0*d", (int)SECRET_LEN_MAX, 1);
	struct binding padded = whole;
	struct refusal why;
	struct err e;

	set(c, "token", LEASE_PRESENT, longest);
	assert_int_equal(credentials_check(c,
					   &(struct decision){
						   .bindings = {&whole, &basic},
						   .nbindings = 2},
					   &why),
			 0);
	padded.prefix = longest;
	assert_refused(c, &padded,
		       "the secret token cannot be put in a header");
	assert_int_equal(credentials_set(c, S("token"), LEASE_PRESENT,
					 slice_of(longest, SECRET_LEN_MAX + 1),
					 &e),
			 -1);

	for (int n = 1; n <= POLICY_SECRETS_MAX; n++) {
		AUTO(freep) char *name = xasprintf("n%d", n);

		assert_int_equal(credentials_set(c, slice_str(name),
						 LEASE_MISSING, S(""), &e),
				 n < POLICY_SECRETS_MAX ? 0 : -1);
	}
	set(c, "token", LEASE_PRESENT, SECRET);
	assert_sent(c, &whole, "x-key: " SECRET "\n");
}

static void note_host(struct credentials *c, const char *host)
{
	AUTO(freep)
	char *text =
		xasprintf(DENY("") OPENED RULES(RULE(
				  "a", "exact_host: %s",
				  BINDING("x-key", "token", ""), "GET", "")),
			  host);
	AUTO(policy_freep) struct policy *p = load(text);

	credentials_note_hosts(c, p);
}

TEST(no_host_that_had_a_rule_is_forgotten)
{
	AUTO(credentials_freep) struct credentials *c = credentials_new();
	const struct host api = host_of(API), other = host_of(OTHER);

	for (int n = 0; n < 1100; n++)
		note_host(c, API);
	assert_true(credentials_may_be_at(c, &api));
	assert_false(credentials_may_be_at(c, &other));
	for (int n = 0; n < 1100; n++) {
		AUTO(freep) char *name = xasprintf("n%d.example.com", n);
		struct host host = host_of(name);

		note_host(c, name);
		assert_true(credentials_may_be_at(c, &host));
		assert_true(credentials_may_be_at(c, &api));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_form_of_binding),
		cmocka_unit_test(
			a_secret_that_cannot_be_used_is_refused_by_name),
		cmocka_unit_test(one_missing_secret_refuses_the_request),
		cmocka_unit_test(
			a_secret_that_has_gone_is_not_sent_and_still_masked),
		cmocka_unit_test(secrets_and_values_are_bounded),
		cmocka_unit_test(no_host_that_had_a_rule_is_forgotten),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
