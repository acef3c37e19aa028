#include "unit/unit.h"

#include "audit/line.h"

#define BYTES(name) AUTO(buf_fini) struct buf name = buf_new(AUDIT_LINE_MAX)
#define OPENING "{\"v\":1,\"seq\":7,\"time\":\"2026-01-02T03:04:05.006Z\","
#define DENIAL OPENING "\"kind\":\"dns\",\"verdict\":\"deny\""

static const struct audit_record full = {
	.time_ms = 1767323045006,
	.duration_ms = 12,
	.kind = AUDIT_HTTP,
	.verdict = AUDIT_ALLOW,
	.host = S_INIT("api.example.com"),
	.port = 443,
	.address = S_INIT("192.0.2.1"),
	.method = S_INIT("GET"),
	.path = S_INIT("/user"),
	.rule = S_INIT("allow[0]"),
	.credential_rule = S_INIT("api"),
	.secret = S_INIT("token"),
	.near_miss = S_INIT("near"),
	.reason = S_INIT("why"),
	.remedy = S_INIT("how"),
	.status = 200,
	.bytes_received = 5000000000,
	.scrubbed = 2,
};

static const char full_json[] = OPENING
	"\"kind\":\"http\",\"verdict\":\"allow\",\"host\":\"api.example.com\","
	"\"port\":443,\"address\":\"192.0.2.1\",\"method\":\"GET\","
	"\"path\":\"/user\",\"rule\":\"allow[0]\",\"credential_rule\":\"api\","
	"\"secret\":\"token\",\"near_miss\":\"near\",\"status\":200,"
	"\"reason\":\"why\",\"remedy\":\"how\",\"bytes_sent\":0,"
	"\"bytes_received\":5000000000,\"scrubbed\":2,\"duration_ms\":12}\n";

static void assert_json(const struct audit_record *r, const char *expected)
{
	BYTES(line);

	audit_line_json(&line, r, 7);
	assert_slice(buf_slice(&line), expected);
}

static struct audit_record parse(struct slice line, struct arena *arena)
{
	struct audit_record r;
	struct err e;
	uint64_t seq = 0;

	assert_int_equal(
		audit_line_parse(slice_trim(line), arena, &r, &seq, &e), 0);
	assert_int_equal(seq, 7);
	return r;
}

/* Logs outlive upgrades: another text here calls for another version. */
TEST(version_1_is_written_and_read)
{
	AUTO(arena_fini) struct arena arena = {0};
	struct audit_record r = parse(slice_str(full_json), &arena);

	assert_json(&full, full_json);
	assert_json(&r, full_json);
}

TEST(a_record_survives_the_wire_and_no_part_of_one_does)
{
	BYTES(wire);
	struct audit_record r;

	audit_encode(&wire, &full);
	for (size_t len = 0; len <= buf_len(&wire); len++) {
		struct reader in = rd_new(slice_of(wire.mem, len));

		assert_int_equal(audit_decode(&in, &r), len == buf_len(&wire));
	}
	assert_json(&r, full_json);
}

TEST(the_wire_refuses_unknown_names_and_long_texts)
{
	static const uint8_t heads[][2] = {{0, 1}, {7, 1}, {1, 0}, {1, 4}};
	struct audit_record r;
	BYTES(wire);

	audit_encode(&wire, &full);
	for (size_t i = 0; i < ARRAY_LEN(heads); i++) {
		struct reader in = rd_new(buf_slice(&wire));

		memcpy(wire.mem, heads[i], 2);
		assert_false(audit_decode(&in, &r));
	}

	buf_clear(&wire);
	audit_encode(&wire, &(struct audit_record){.kind = 1, .verdict = 1});
	wire.end -= 2; /* the length of the last text */
	buf_be16(&wire, AUDIT_TEXT_MAX + 1);
	buf_printf(&wire, "%*s", AUDIT_TEXT_MAX + 1, "");
	struct reader in = rd_new(buf_slice(&wire));
	assert_false(audit_decode(&in, &r));
}

TEST(the_largest_record_fits)
{
	static const uint8_t nuls[2 * AUDIT_TEXT_MAX];
	struct audit_record r = full;
	AUTO(arena_fini) struct arena arena = {0};
	BYTES(wire);
	BYTES(json);
	BYTES(text);

	r.time_ms = r.bytes_sent = r.bytes_received = UINT64_MAX;
	r.host = r.address = r.method = r.path = slice_of(nuls, sizeof(nuls));
	r.rule = r.credential_rule = r.secret = r.near_miss = r.host;
	r.reason = r.remedy = r.host;
	audit_encode(&wire, &r);
	audit_line_json(&json, &r, 7);
	audit_line_text(&text, &r);
	assert_in_range(buf_len(&wire), 1, AUDIT_ENCODED_MAX);
	assert_false(json.bad || text.bad);
	assert_int_equal(parse(buf_slice(&json), &arena).path.len,
			 AUDIT_TEXT_MAX);
}

TEST(a_line_for_people)
{
	BYTES(text);

	audit_line_text(&text, &full);
	assert_slice(
		buf_slice(&text),
		"2026-01-02T03:04:05.006Z allow http GET api.example.com:443/user 200"
		"  address=192.0.2.1  rule=allow[0]  secret=token  received=5000000000"
		"  scrubbed=2  no credential: near  why  remedy: how\n");
}

TEST(guest_text_stays_text)
{
	static const struct {
		struct slice path;
		const char *json, *text;
	} cases[] = {
		{S_INIT("/\x1b[2J"), "/\\u001b[2J", "/\\x1b[2J"},
		{S_INIT("/\r\n{}"), "/\\u000d\\u000a{}", "/\\x0d\\x0a{}"},
		{S_INIT("/\",\\"), "/\\\",\\\\", "/\",\\"},
		{S_INIT("/\0\x7f"), "/\\u0000\\u007f", "/\\x00\\x7f"},
		{S_INIT("/\xc2\x9b"), "/\\u009b", "/\\xc2\\x9b"},
		{S_INIT("/\xe2\x80\xa8"), "/\\u2028", "/\\xe2\\x80\\xa8"},
		{S_INIT("/\xc3\xa9"), "/\xc3\xa9", "/\xc3\xa9"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(arena_fini) struct arena arena = {0};
		AUTO(freep)
		char *json =
			xasprintf(DENIAL ",\"path\":\"%s\"}\n", cases[i].json);
		AUTO(freep)
		char *text =
			xasprintf("2026-01-02T03:04:05.006Z deny  dns %s\n",
				  cases[i].text);
		struct audit_record r = parse(slice_str(json), &arena);
		BYTES(line);

		assert_true(slice_eq(r.path, cases[i].path));
		assert_json(&r, json);
		audit_line_text(&line, &r);
		assert_slice(buf_slice(&line), text);
	}
}

static struct err failure_of(struct slice line)
{
	AUTO(arena_fini) struct arena arena = {0};
	struct audit_record r;
	struct err e;
	uint64_t seq;

	assert_int_equal(audit_line_parse(line, &arena, &r, &seq, &e), -1);
	return e;
}

TEST(damage_is_not_a_record)
{
	static const struct slice lines[] = {
		S_INIT(DENIAL "}}"),
		S_INIT(DENIAL ",\"port\":65536}"),
		S_INIT(DENIAL ",\"port\":-1}"),
		S_INIT(DENIAL ",\"host\":1}"),
		S_INIT(DENIAL ",\"host\":\"\\u00zz\"}"),
		S_INIT(DENIAL ",\"host\":\"a\",\"host\":\"b\"}"),
		S_INIT(OPENING "\"kind\":\"ftp\",\"verdict\":\"deny\"}"),
	};

	for (size_t i = 0; i < ARRAY_LEN(lines); i++)
		assert_int_equal(failure_of(lines[i]).code, ERR_INVALID);
	for (size_t len = 0; len < strlen(full_json) - 1; len++)
		assert_int_equal(failure_of(slice_of(full_json, len)).code,
				 ERR_INVALID);
}

TEST(a_later_version_is_named)
{
	struct err e = failure_of(S("{\"v\":99,\"anything\":[]}"));

	assert_int_equal(e.code, ERR_FAILED);
	assert_contains(e.text, "has version 99");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(version_1_is_written_and_read),
		cmocka_unit_test(
			a_record_survives_the_wire_and_no_part_of_one_does),
		cmocka_unit_test(the_wire_refuses_unknown_names_and_long_texts),
		cmocka_unit_test(the_largest_record_fits),
		cmocka_unit_test(a_line_for_people),
		cmocka_unit_test(guest_text_stays_text),
		cmocka_unit_test(damage_is_not_a_record),
		cmocka_unit_test(a_later_version_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
