#include "gateway/refusal.h"

#include "unit/gateway/support.h"

#define DENIED(host)                                                           \
	"{\"error\": \"denied by airlock\", \"host\": \"" host                 \
	"\", \"reason\": \"why\", "
#define UNLISTED(host, rule, flag)                                             \
	DENIED(host)                                                           \
	"\"denied_by\": \"default_action\", \"rule\": " rule                   \
	", \"remedy\": \"--allow " flag                                        \
	"\", \"remedy_while_running\": \"airlock allow SANDBOX " flag "\"}\n"

static char *json_of(const struct refusal *r, const char *host)
{
	AUTO(buf_fini) struct buf json = buf_new(REFUSAL_JSON_MAX);
	struct endpoint to = endpoint_of(host);

	refusal_json(r, &to, &json);
	assert_false(json.bad);
	return slice_dup(buf_slice(&json));
}

static void check_denial(const struct verdict *v, const char *host,
			 const char *expected)
{
	struct endpoint to = endpoint_of(host);
	struct refusal r;

	refusal_of_verdict(&r, v, &to);

	AUTO(freep) char *json = json_of(&r, host);

	assert_int_equal(r.status, 403);
	assert_string_equal(json, expected);
}

TEST(an_unlisted_host_is_told_the_rule_that_it_lacks)
{
	static const struct verdict unlisted = {false, "default_action", "why",
						true};
	static const char *const cases[][2] = {
		{API, UNLISTED(API, "{\"domain\": \"" API "\"}", API)},
		{API ":80", UNLISTED(API, "{\"domain\": \"" API "\"}", API)},
		{API ":22",
		 UNLISTED(API, "{\"domain\": \"" API "\", \"ports\": [22]}",
			  API ":22")},
		{ADDRESS,
		 UNLISTED(ADDRESS, "{\"ip\": \"" ADDRESS "\"}", ADDRESS)},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		check_denial(&unlisted, cases[i][0], cases[i][1]);
}

TEST(no_flag_is_advised_against_a_deny_rule)
{
	check_denial(&(struct verdict){false, "egress.deny[1]", "why"}, API,
		     DENIED(API) "\"denied_by\": \"egress.deny[1]\"}\n");
}

TEST(what_the_guest_sent_stays_text)
{
	struct refusal r;

	refusal_fill(&r, 400, "%s", "\", \"remedy\": \"\\\x1b");

	AUTO(freep) char *json = json_of(&r, API);

	assert_contains(
		json, "\"reason\": \"\\\", \\\"remedy\\\": \\\"\\\\\\u001b\"}");
}

TEST(the_longest_refusal_fits)
{
	char controls[2 * REFUSAL_TEXT_SIZE] = "";
	struct refusal r;

	memset(controls, 1, sizeof(controls) - 1);
	refusal_fill(&r, 400, "%s", controls);
	refusal_advise(&r, "%s", controls);

	AUTO(freep) char *json = json_of(&r, API);

	assert_true(slice_ends(slice_str(json), S("\\u0001\"}\n")));
}

TEST(an_upstreams_failure_is_a_502_or_a_504)
{
	struct refusal r;

	refusal_of_error(&r,
			 &(struct err){.code = ERR_TIMEOUT, .text = "slow"});
	assert_int_equal(r.status, 504);
	refusal_of_error(&r, &(struct err){.code = ERR_INVALID, .text = "%s"});
	assert_int_equal(r.status, 502);
	assert_string_equal(r.reason, "%s");
}

TEST(the_log_never_blames_a_denial_on_the_rule_that_allowed)
{
	static const struct {
		struct refusal refusal;
		enum audit_verdict verdict;
		const char *rule;
	} cases[] = {
		{{403, "why", "how", "egress.deny[0]"},
		 AUDIT_DENY,
		 "egress.deny[0]"},
		{{400, "why", "how"}, AUDIT_DENY, ""},
		{{502, "why", "how"}, AUDIT_ERROR, "egress.allow[0]"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct audit_record record = {.rule = S("egress.allow[0]")};

		refusal_record(&cases[i].refusal, &record);
		assert_int_equal(record.verdict, cases[i].verdict);
		assert_slice(record.rule, cases[i].rule);
		assert_slice(record.reason, "why");
		assert_slice(record.remedy, "how");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			an_unlisted_host_is_told_the_rule_that_it_lacks),
		cmocka_unit_test(no_flag_is_advised_against_a_deny_rule),
		cmocka_unit_test(what_the_guest_sent_stays_text),
		cmocka_unit_test(the_longest_refusal_fits),
		cmocka_unit_test(an_upstreams_failure_is_a_502_or_a_504),
		cmocka_unit_test(
			the_log_never_blames_a_denial_on_the_rule_that_allowed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
