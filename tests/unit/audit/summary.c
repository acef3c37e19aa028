#include "unit/unit.h"

#include <stdio.h>

#include "audit/summary.h"

#define RECORD(what, how, name, ...)                                           \
	{                                                                      \
		.kind = AUDIT_##what, .verdict = AUDIT_##how,                  \
		.host = S_INIT(name), __VA_ARGS__                              \
	}
#define REMEDY(text) .reason = S_INIT("not allowed"), .remedy = S_INIT(text)
#define GET(where) .method = S_INIT("GET"), .path = S_INIT(where)

/* Frees the summary. */
static const char *text_of(struct audit_summary *s)
{
	static char text[AUDIT_SUMMARY_MAX];
	struct buf out = buf_over(text, sizeof(text));

	audit_summary_format(s, &out);
	audit_summary_free(s);
	buf_u8(&out, '\0');
	assert_false(out.bad);
	return text;
}

static const struct {
	struct audit_record records[3];
	const char *text;
} cases[] = {
	{{RECORD(HTTP, ALLOW, "a.test", .status = 200, .secret = S_INIT("key")),
	  RECORD(HTTP, ALLOW, "no-credential-rule.test", .status = 401),
	  RECORD(SANDBOX, ERROR, "", .reason = S_INIT("a restart"))},
	 ""},
	{{RECORD(DNS, DENY, "a.test", REMEDY("--allow a.test"))},
	 "airlock: denied a.test: not allowed; allow it with --allow a.test\n"},
	{{RECORD(DNS, DENY, "a.test", REMEDY("--allow a.test")),
	  RECORD(TLS, DENY, "a.test", .port = 8443,
		 REMEDY("--allow a.test:8443")),
	  RECORD(HTTP, DENY, "a.test", .port = 8443,
		 REMEDY("--allow a.test:8443"))},
	 "airlock: denied a.test:8443: not allowed; allow it with --allow a.test:8443\n"},
	{{RECORD(TCP, DENY, "2001:db8::1", .port = 22,
		 REMEDY("edit the policy")),
	  RECORD(TCP, DENY, "", .port = 22)},
	 "airlock: denied [2001:db8::1]:22: not allowed; edit the policy\n"
	 "airlock: denied a connection\n"},
	{{RECORD(HTTP, ALLOW, "a.test", GET("/v2/x"), .status = 401,
		 .near_miss = S_INIT("api: not under /v1")),
	  RECORD(HTTP, ALLOW, "a.test", GET("/v2/y"), .status = 401,
		 .near_miss = S_INIT("api: not under /v1")),
	  RECORD(HTTP, ALLOW, "a.test", GET("/v1"), .status = 403,
		 .secret = S_INIT("key"))},
	 "airlock: a.test answered 401 to GET /v2/x, sent with no credential; nearest rule api: not under /v1\n"
	 "airlock: a.test answered 403 to GET /v1, sent with the secret key; check its value and its permissions\n"},
	{{RECORD(DIAL, ERROR, "a.test", .reason = S_INIT("refused")),
	  RECORD(HTTP, ERROR, "a.test", .reason = S_INIT("refused"))},
	 "airlock: a.test failed: refused\n"},
	{{RECORD(HTTP, ALLOW, "\x1b]0;\a", GET("/\r\nairlock: ok"),
		 .status = 401, .secret = S_INIT("\x9b"))},
	 "airlock: \\x1b]0;\\x07 answered 401 to GET /\\x0d\\x0aairlock: ok, sent with the secret \\x9b; check its value and its permissions\n"},
};

TEST(says_each_thing_once)
{
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		const struct audit_record *records = cases[i].records;
		struct audit_summary *s = audit_summary_new();

		for (size_t n = 0; n < 3 && records[n].kind != 0; n++)
			audit_summary_add(s, &records[n]);
		assert_string_equal(text_of(s), cases[i].text);
	}
}

/* A thousand hosts, with texts that are as long as can be once escaped. */
static void flood(struct audit_summary *s, enum audit_verdict verdict)
{
	char host[AUDIT_TEXT_MAX] = {0};
	struct audit_record r = {
		.kind = AUDIT_HTTP, .verdict = verdict, .status = 401};

	r.host = r.method = r.path = slice_of(host, sizeof(host));
	r.secret = r.reason = r.remedy = r.host;
	for (unsigned i = 0; i < 1000; i++) {
		snprintf(host, sizeof(host), "%u", i);
		audit_summary_add(s, &r);
	}
}

TEST(a_flood_is_counted_and_hides_no_other_topic)
{
	struct audit_summary *s = audit_summary_new();

	flood(s, AUDIT_ALLOW);
	flood(s, AUDIT_ERROR);
	audit_summary_add(s, &cases[1].records[0]);
	flood(s, AUDIT_DENY);

	const char *text = text_of(s);
	assert_contains(text, cases[1].text);
	assert_contains(text, "further denials: 991; see `airlock audit`\n");
	assert_contains(text, "further rejected requests: 990;");
	assert_contains(text, "further failures: 990;");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(says_each_thing_once),
		cmocka_unit_test(a_flood_is_counted_and_hides_no_other_topic),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
