#include "wire/source.h"

#include "unit/unit.h"

#define ARN_IN(region)                                                         \
	"aws-secrets-manager:arn:aws:secretsmanager:" region                   \
	":123456789012:secret:"
#define ARN ARN_IN("us-east-1")
#define KV "hashicorp-vault:https://v.example/v1/kv/data/"
#define OAUTH2 "{\"token_url\":\"https://a.example/t\",\"client_id\":\"me\""
#define APP                                                                    \
	"{\"app_id\":7,\"private_key\":\"-----BEGIN PRIVATE KEY-----\\nhush\""

/* A reference if type is NULL. *out lasts until the next call. */
static int parse(const char *type, const char *text, struct source *out,
		 struct err *e)
{
	static uint8_t room[SOURCE_MAX];
	struct buf encoded = buf_over(room, sizeof(room));

	if ((type != NULL
		     ? source_from_document(slice_str(type), slice_str(text),
					    &encoded, e)
		     : source_from_reference(slice_str(text), &encoded, e)) < 0)
		return -1;
	assert_return_code(source_decode(buf_slice(&encoded), out, e), 0);
	return 0;
}

TEST(a_source_is_described_without_its_secrets)
{
	static const struct {
		const char *type, *text, *shown, *server;
	} cases[] = {
		{NULL, "file:/a#b", "file:/a#b"},
		{NULL, "command: pass show hush", "command:pass"},
		{NULL, "command:A=hush env", "command:..."},
		{NULL, ARN "a/b#c#d", ARN "a/b#c#d",
		 "secretsmanager.us-east-1.amazonaws.com:443"},
		{NULL, KV "a?version=2#b", KV "a?version=2#b", "v.example:443"},
		{"oauth2",
		 "{\"token_url\":\"https://login:8/t?hush\",\"client_id\":1,"
		 "\"refresh_token\":\"hush\"}",
		 "oauth2:https://login:8/t", "login:8"},
		{"github-app", APP ",\"installation_id\":\"42\"}",
		 "github-app:https://api.github.com", "api.github.com:443"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(buf_fini) struct buf shown = buf_new(KIB);
		char text[ENDPOINT_TEXT_SIZE];
		struct source s = {0};
		struct err e;

		if (parse(cases[i].type, cases[i].text, &s, &e) < 0)
			fail_msg("%s: %s", cases[i].text, e.text);
		source_describe(&s, &shown);
		assert_slice(buf_slice(&shown), cases[i].shown);
		assert_int_equal(source_is_local(&s), cases[i].server == NULL);
		if (cases[i].server == NULL)
			continue;
		struct endpoint server = source_server(&s);
		assert_string_equal(endpoint_format(&server, text),
				    cases[i].server);
	}
}

TEST(a_bad_one_is_refused_and_not_quoted)
{
	static const struct {
		const char *type, *text, *error;
	} cases[] = {
		{NULL, "hush", "starts with file:"},
		{NULL, "oauth2:https://a.example", "starts with file:"},
		{NULL, "file:hush", "absolute path"},
		{NULL, "command: ", "command is missing"},
		{NULL, ARN "a#", "must follow the #"},
		{NULL, ARN "a:hush", "ARN looks like"},
		{NULL, ARN_IN("evil.example/") "a", "ARN looks like"},
		{NULL, ARN_IN("s3-us-west-2") "a", "region"},
		{NULL, ARN_IN("compute") "a", "region"},
		{NULL, "hashicorp-vault:http://v.example/v1/a", "https://"},
		{NULL, "hashicorp-vault:https://me:hush@v.example/v1/a",
		 "no user"},
		{NULL, "hashicorp-vault:https://v.example/ui/a", "Vault's API"},
		{NULL, KV "a/../b", "Vault's API"},
		{NULL, KV "a/%2e%2e/b", "Vault's API"},
		{NULL, KV "a//b", "Vault's API"},
		{NULL, KV "a?list=true", "only query"},
		{"file", "{}", "oauth2 or github-app"},
		{"oauth2", "hush", "not a JSON object"},
		{"oauth2", OAUTH2 "}", "client_secret, refresh_token or both"},
		{"oauth2", OAUTH2 ",\"hush\":1}", "unknown key"},
		{"oauth2", OAUTH2 ",\"client_id\":\"hush\"}", "given twice"},
		{"oauth2", OAUTH2 ",\"client_secret\":\"hush\\n\"}",
		 "one line"},
		{"oauth2", OAUTH2 ",\"refresh_token\":\"\"}", "is empty"},
		{"oauth2", OAUTH2 ",\"client_auth\":\"hush\"}",
		 "basic or post"},
		{"github-app", APP "}", "installation_id is missing"},
		{"github-app", APP ",\"installation_id\":\"1/..\"}",
		 "whole number"},
		{"github-app",
		 APP ",\"installation_id\":1,\"repositories\":[]}",
		 "one or more"},
		{"github-app",
		 APP ",\"installation_id\":1,\"repositories\":null}",
		 "one or more"},
		{"github-app",
		 APP ",\"installation_id\":1,\"permissions\":[\"a\"]}",
		 "an object"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct source s;
		struct err e;

		if (parse(cases[i].type, cases[i].text, &s, &e) == 0)
			fail_msg("%s was accepted", cases[i].text);
		assert_contains(e.text, cases[i].error);
		assert_null(strstr(e.text, "hush"));
	}
}

TEST(a_prefix_covers_whole_segments)
{
#define TOKEN_AT(url)                                                          \
	"oauth2", "{\"token_url\":\"" url "\",\"client_id\":1,"                \
		  "\"client_secret\":\"s\"}"
	static const struct {
		const char *type, *text, *prefix;
		bool under;
	} cases[] = {
		{NULL, KV "acme/a#b", KV "acme", true},
		{NULL, KV "acme?version=1", KV "acme", true},
		{NULL, KV "acme/a", KV "acme/", true},
		{NULL, KV "acme2", KV "acme", false},
		{NULL, KV "a", "hashicorp-vault:https://v.exam", false},
		{NULL, KV "a", "hashicorp-vault:", false},
		{NULL, KV "a", "oauth2:https://v.example", false},
		{NULL, ARN "acme/a", ARN, true},
		{NULL, ARN "acme-other", ARN "acme", false},
		{NULL, "file:/a/b", "file:/a", false},
		{NULL, "command:a/b", "command:a", false},
		{TOKEN_AT("https://a.example/x/t"),
		 "oauth2:https://a.example/x", true},
		{TOKEN_AT("https://a.example/x/../t"),
		 "oauth2:https://a.example/x", false},
		{TOKEN_AT("https://a.example/x/..;/t"),
		 "oauth2:https://a.example/x", false},
		{TOKEN_AT("https://a.example.net/t"),
		 "oauth2:https://a.example", false},
		{TOKEN_AT("https://a.example:8/t"), "oauth2:https://a.example",
		 false},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct source s = {0};
		struct err e;

		assert_return_code(parse(cases[i].type, cases[i].text, &s, &e),
				   0);
		if (source_is_under(&s, slice_str(cases[i].prefix)) !=
		    cases[i].under)
			fail_msg("%s and %s", cases[i].text, cases[i].prefix);
	}
}

TEST(format_1_is_read_and_nothing_else)
{
	static const struct slice bad[] = {
		S_INIT("\2\1\0\0\2/a"),	       S_INIT("\1\7\0\0\2/a"),
		S_INIT("\1\1\0\0\3/a"),	       S_INIT("\1\1\0\0\2/a\0\0\2/b"),
		S_INIT("\1\1\0\0\2/a\1\0\1b"), S_INIT("\1\1\0\0\2/\0"),
	};
	struct source s;
	struct err e;

	assert_return_code(source_decode(S("\1\1\0\0\2/a"), &s, &e), 0);
	assert_int_equal(s.kind, SOURCE_FILE);
	assert_slice(s.parts[SOURCE_TARGET], "/a");
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_int_equal(source_decode(bad[i], &s, &e), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_source_is_described_without_its_secrets),
		cmocka_unit_test(a_bad_one_is_refused_and_not_quoted),
		cmocka_unit_test(a_prefix_covers_whole_segments),
		cmocka_unit_test(format_1_is_read_and_nothing_else),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
