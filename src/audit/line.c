#include "audit/line.h"

#include <jansson.h>
#include <time.h>

#include "base/text.h"

#define TIME_FORMAT "%Y-%m-%dT%H:%M:%S"
#define TIME_LEN (sizeof("1970-01-01T00:00:00.000Z") - 1)
#define TIME_MAX_MS UINT64_C(253402300799999) /* the end of the year 9999 */
#define NUMBER_MAX ((UINT64_C(1) << 53) - 1)  /* what any JSON reader takes */

static const char *const kinds[] = {
	[AUDIT_DNS] = "dns",   [AUDIT_TCP] = "tcp",
	[AUDIT_TLS] = "tls",   [AUDIT_HTTP] = "http",
	[AUDIT_DIAL] = "dial", [AUDIT_SANDBOX] = "sandbox",
};

static const char *const verdicts[] = {
	[AUDIT_ALLOW] = "allow",
	[AUDIT_DENY] = "deny",
	[AUDIT_ERROR] = "error",
};

enum field_type {
	FIELD_TEXT,
	FIELD_U16,
	FIELD_U32,
	FIELD_U64,
};

#define FIELD(member, type)                                                    \
	{                                                                      \
#member, S_INIT(",\"" #member "\":"), type,                    \
			offsetof(struct audit_record, member)                  \
	}

/* The members that follow the verdict, each left out when empty or zero. */
static const struct field {
	const char *key;
	struct slice opening;
	enum field_type type;
	size_t offset;
} fields[] = {
	FIELD(host, FIELD_TEXT),
	FIELD(port, FIELD_U16),
	FIELD(address, FIELD_TEXT),
	FIELD(method, FIELD_TEXT),
	FIELD(path, FIELD_TEXT),
	FIELD(rule, FIELD_TEXT),
	FIELD(credential_rule, FIELD_TEXT),
	FIELD(secret, FIELD_TEXT),
	FIELD(near_miss, FIELD_TEXT),
	FIELD(status, FIELD_U16),
	FIELD(reason, FIELD_TEXT),
	FIELD(remedy, FIELD_TEXT),
	FIELD(bytes_sent, FIELD_U64),
	FIELD(bytes_received, FIELD_U64),
	FIELD(scrubbed, FIELD_U32),
	FIELD(duration_ms, FIELD_U32),
};

/* RFC 3339, in UTC. Most records share their second with the one before. */
static void put_time(struct buf *out, uint64_t time_ms)
{
	static _Thread_local time_t cached = -1;
	static _Thread_local char text[TIME_LEN + 1];
	uint64_t ms = MIN(time_ms, TIME_MAX_MS);
	time_t second = (time_t)(ms / 1000);
	struct tm tm;

	if (second != cached) {
		REQUIRE(gmtime_r(&second, &tm) != NULL);
		strftime(text, sizeof(text), TIME_FORMAT ".000Z", &tm);
		cached = second;
	}
	for (size_t i = TIME_LEN - 2; text[i] != '.'; i--, ms /= 10)
		text[i] = (char)('0' + ms % 10);
	buf_put(out, slice_of(text, TIME_LEN));
}

static uint64_t number_at(const void *member, enum field_type type)
{
	if (type == FIELD_U16)
		return *(const uint16_t *)member;
	if (type == FIELD_U32)
		return *(const uint32_t *)member;
	return MIN(*(const uint64_t *)member, NUMBER_MAX);
}

static void put_field(struct buf *out, const struct audit_record *r,
		      const struct field *f)
{
	const void *member = (const char *)r + f->offset;

	if (f->type == FIELD_TEXT) {
		const struct slice *text = member;

		if (text->len == 0)
			return;
		buf_put(out, f->opening);
		text_json(out, slice_head(*text, AUDIT_TEXT_MAX));
		return;
	}
	uint64_t n = number_at(member, f->type);
	/* For a request, no bytes is a finding rather than an absence. */
	if (n == 0 && !(f->type == FIELD_U64 && r->kind == AUDIT_HTTP))
		return;
	buf_put(out, f->opening);
	buf_decimal(out, n);
}

void audit_line_json(struct buf *out, const struct audit_record *r,
		     uint64_t seq)
{
	buf_put(out, S("{\"v\":"));
	buf_decimal(out, AUDIT_VERSION);
	if (seq > 0) {
		buf_put(out, S(",\"seq\":"));
		buf_decimal(out, seq);
	}
	buf_put(out, S(",\"time\":\""));
	put_time(out, r->time_ms);
	buf_put(out, S("\",\"kind\":\""));
	buf_str(out, kinds[r->kind]);
	buf_put(out, S("\",\"verdict\":\""));
	buf_str(out, verdicts[r->verdict]);
	buf_put(out, S("\""));
	for (size_t i = 0; i < ARRAY_LEN(fields); i++)
		put_field(out, r, &fields[i]);
	buf_put(out, S("}\n"));
}

/* Empty unless the value is a string. */
static struct slice text_of(const json_t *value)
{
	return slice_of(json_string_value(value), json_string_length(value));
}

/* The index of the name, or 0. */
static unsigned lookup(const char *const *names, size_t count,
		       const json_t *value)
{
	for (unsigned i = 1; i < count; i++)
		if (slice_eq(text_of(value), slice_str(names[i])))
			return i;
	return 0;
}

static bool parse_time(const json_t *value, uint64_t *time_ms)
{
	struct tm tm = {0};

	if (json_string_length(value) != TIME_LEN)
		return false;
	const char *rest = strptime(json_string_value(value), TIME_FORMAT, &tm);
	if (rest == NULL || strlen(rest) != strlen(".000Z") ||
	    !slice_to_u64(slice_of(rest + 1, 3), 999, time_ms))
		return false;
	time_t second = timegm(&tm);
	if (second < 0)
		return false;
	*time_ms += (uint64_t)second * 1000;
	return true;
}

static bool parse_field(const json_t *value, const struct field *f,
			struct arena *arena, struct audit_record *r)
{
	void *member = (char *)r + f->offset;
	uint64_t n = (uint64_t)json_integer_value(value);

	if (f->type == FIELD_TEXT) {
		*(struct slice *)member = arena_copy(arena, text_of(value));
		return json_is_string(value);
	}
	if (f->type == FIELD_U16)
		*(uint16_t *)member = (uint16_t)n;
	else if (f->type == FIELD_U32)
		*(uint32_t *)member = (uint32_t)n;
	else
		*(uint64_t *)member = n;
	return json_is_integer(value) && number_at(member, f->type) == n;
}

static bool parse_record(const json_t *doc, struct arena *arena,
			 struct audit_record *r)
{
	*r = (struct audit_record){
		.kind = lookup(kinds, ARRAY_LEN(kinds),
			       json_object_get(doc, "kind")),
		.verdict = lookup(verdicts, ARRAY_LEN(verdicts),
				  json_object_get(doc, "verdict")),
	};
	for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
		const json_t *value = json_object_get(doc, fields[i].key);

		if (value != NULL && !parse_field(value, &fields[i], arena, r))
			return false;
	}
	return r->kind != 0 && r->verdict != 0 &&
	       parse_time(json_object_get(doc, "time"), &r->time_ms);
}

int audit_line_parse(struct slice line, struct arena *arena,
		     struct audit_record *out, uint64_t *seq, struct err *e)
{
	AUTO(json_decrefp)
	json_t *doc = json_loadb((const char *)line.ptr, line.len,
				 JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
	json_int_t version = json_integer_value(json_object_get(doc, "v"));

	*seq = (uint64_t)json_integer_value(json_object_get(doc, "seq"));
	if (version > AUDIT_VERSION)
		return err_set(
			e, ERR_FAILED,
			"the audit log has version %lld and this airlock reads version %d: use a newer airlock",
			version, AUDIT_VERSION);
	if (version < 1 || *seq > NUMBER_MAX || !parse_record(doc, arena, out))
		return err_set(e, ERR_INVALID, "not an audit record");
	return 0;
}

static void put_labelled(struct buf *out, const char *label, struct slice text)
{
	if (text.len == 0)
		return;
	buf_str(out, label);
	text_printable(out, slice_head(text, AUDIT_TEXT_MAX));
}

static void put_count(struct buf *out, const char *label, uint64_t n)
{
	if (n == 0)
		return;
	buf_str(out, label);
	buf_decimal(out, n);
}

void audit_line_text(struct buf *out, const struct audit_record *r)
{
	bool v6 = slice_has(r->host, ':');

	put_time(out, r->time_ms);
	buf_printf(out, " %-5s %-4s", verdicts[r->verdict], kinds[r->kind]);
	put_labelled(out, " ", r->method);
	put_labelled(out, v6 ? " [" : " ", r->host);
	buf_str(out, v6 ? "]" : "");
	put_count(out, ":", r->port);
	put_labelled(out, "", r->path);
	put_count(out, " ", r->status);
	put_labelled(out, "  address=", r->address);
	put_labelled(out, "  rule=", r->rule);
	put_labelled(out, "  secret=", r->secret);
	put_count(out, "  sent=", r->bytes_sent);
	put_count(out, "  received=", r->bytes_received);
	put_count(out, "  scrubbed=", r->scrubbed);
	put_labelled(out, "  no credential: ", r->near_miss);
	put_labelled(out, "  ", r->reason);
	put_labelled(out, "  remedy: ", r->remedy);
	buf_u8(out, '\n');
}
