#include "audit/line.h"

#include <ctype.h>
#include <inttypes.h>
#include <time.h>

#include "base/text.h"

#define TIME_FORMAT "%Y-%m-%dT%H:%M:%S"
#define TIME_LEN (sizeof("1970-01-01T00:00:00.000Z") - 1)
#define TIME_MAX_MS UINT64_C(253402300799999) /* the end of the year 9999 */
#define NUMBER_MAX ((UINT64_C(1) << 53) - 1)  /* what any JSON reader takes */

static const char *const kinds[] = {
	[AUDIT_DNS] = "dns",	   [AUDIT_TCP] = "tcp",
	[AUDIT_TLS] = "tls",	   [AUDIT_HTTP] = "http",
	[AUDIT_DIAL] = "dial",	   [AUDIT_SANDBOX] = "sandbox",
	[AUDIT_ACTION] = "action", [AUDIT_POSTGRES] = "postgres",
	[AUDIT_SMTP] = "smtp",
};

static const char *const verdicts[] = {
	[AUDIT_ALLOW] = "allow",
	[AUDIT_DENY] = "deny",
	[AUDIT_ERROR] = "error",
};

const char *audit_kind_name(unsigned kind)
{
	return kind < ARRAY_LEN(kinds) ? kinds[kind] : NULL;
}

const char *audit_verdict_name(unsigned verdict)
{
	return verdict < ARRAY_LEN(verdicts) ? verdicts[verdict] : NULL;
}

enum field_type {
	FIELD_TEXT,
	FIELD_U16,
	FIELD_U32,
	FIELD_U64,
};

#define FIELD(member, type)                                                    \
	{                                                                      \
		S_INIT(",\"" #member "\":"), type,                             \
			offsetof(struct audit_record, member)                  \
	}

/* The members that follow the verdict, each left out when empty or zero. */
static const struct field {
	struct slice opening;
	enum field_type type;
	size_t offset;
} fields[] = {
	FIELD(host, FIELD_TEXT),	  FIELD(port, FIELD_U16),
	FIELD(address, FIELD_TEXT),	  FIELD(method, FIELD_TEXT),
	FIELD(path, FIELD_TEXT),	  FIELD(action, FIELD_TEXT),
	FIELD(rule, FIELD_TEXT),	  FIELD(credential_rule, FIELD_TEXT),
	FIELD(secret, FIELD_TEXT),	  FIELD(near_miss, FIELD_TEXT),
	FIELD(status, FIELD_U16),	  FIELD(reason, FIELD_TEXT),
	FIELD(remedy, FIELD_TEXT),	  FIELD(bytes_sent, FIELD_U64),
	FIELD(bytes_received, FIELD_U64), FIELD(scrubbed, FIELD_U32),
	FIELD(duration_ms, FIELD_U32),	  FIELD(stand_ins, FIELD_TEXT),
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

static uint64_t version_of(const struct audit_record *r)
{
	if (r->stand_ins.len > 0)
		return 4;
	if (r->kind == AUDIT_POSTGRES || r->kind == AUDIT_SMTP)
		return 3;
	return r->kind == AUDIT_ACTION ? 2 : 1;
}

void audit_line_json(struct buf *out, const struct audit_record *r,
		     uint64_t seq)
{
	buf_put(out, S("{\"v\":"));
	buf_decimal(out, version_of(r));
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

/* Takes the bytes if they come next. */
static bool take_literal(struct reader *in, struct slice literal)
{
	return slice_starts(in->rest, literal) &&
	       rd_take(in, literal.len).len > 0;
}

static void expect(struct reader *in, struct slice literal)
{
	if (!take_literal(in, literal))
		in->bad = true;
}

static uint64_t take_number(struct reader *in, uint64_t max)
{
	uint64_t n = 0;
	size_t len = 0;

	while (len < in->rest.len && isdigit(in->rest.ptr[len]))
		len++;
	if (!slice_to_u64(rd_take(in, len), max, &n))
		in->bad = true;
	return n;
}

/* Up to the next quote, which it leaves. */
static struct slice take_word(struct reader *in)
{
	return rd_take(in, slice_find(in->rest, '"'));
}

static unsigned take_name(struct reader *in, const char *const *names,
			  size_t count)
{
	struct slice word = take_word(in);

	for (unsigned i = 1; i < count; i++)
		if (slice_eq(word, slice_str(names[i])))
			return i;
	in->bad = true;
	return 0;
}

static uint64_t take_time(struct reader *in)
{
	struct tm tm = {0};

	tm.tm_year = (int)take_number(in, 9999) - 1900;
	expect(in, S("-"));
	tm.tm_mon = (int)take_number(in, 12) - 1;
	expect(in, S("-"));
	tm.tm_mday = (int)take_number(in, 31);
	expect(in, S("T"));
	tm.tm_hour = (int)take_number(in, 23);
	expect(in, S(":"));
	tm.tm_min = (int)take_number(in, 59);
	expect(in, S(":"));
	tm.tm_sec = (int)take_number(in, 59);
	expect(in, S("."));
	uint64_t ms = take_number(in, 999);
	expect(in, S("Z"));

	time_t second = timegm(&tm);
	in->bad |= second < 0;
	return (uint64_t)second * 1000 + ms;
}

/* What follows a backslash, in the forms that text_json() writes. */
static void take_escape(struct reader *in, struct buf *out)
{
	uint8_t first = rd_u8(in);
	unsigned code = first == 'u' ? 0 : first;

	in->bad |= first != 'u' && first != '"' && first != '\\';
	for (size_t i = 0; first == 'u' && i < 4; i++) {
		int digit = text_hex_digit(rd_u8(in));

		in->bad |= digit < 0;
		code = code << 4 | (digit & 0xf);
	}
	if (code >= 0x800) {
		buf_u8(out, (uint8_t)(0xe0 | code >> 12));
		buf_u8(out, 0x80 | (code >> 6 & 0x3f));
	} else if (code >= 0x80) {
		buf_u8(out, (uint8_t)(0xc0 | code >> 6));
	}
	buf_u8(out, code >= 0x80 ? 0x80 | (code & 0x3f) : (uint8_t)code);
}

static struct slice take_text(struct reader *in, struct arena *arena)
{
	uint8_t room[3 * AUDIT_TEXT_MAX]; /* each byte may have become U+FFFD */
	struct buf text = buf_over(room, sizeof(room));

	expect(in, S("\""));
	for (uint8_t c; (c = rd_u8(in)) != '"' && !in->bad;) {
		if (c == '\\')
			take_escape(in, &text);
		else
			buf_u8(&text, c);
	}
	in->bad |= text.bad;
	return arena_copy(arena, buf_slice(&text));
}

static void take_field(struct reader *in, const struct field *f,
		       struct arena *arena, struct audit_record *r)
{
	void *member = (char *)r + f->offset;

	if (f->type == FIELD_TEXT)
		*(struct slice *)member = take_text(in, arena);
	else if (f->type == FIELD_U16)
		*(uint16_t *)member = (uint16_t)take_number(in, UINT16_MAX);
	else if (f->type == FIELD_U32)
		*(uint32_t *)member = (uint32_t)take_number(in, UINT32_MAX);
	else
		*(uint64_t *)member = take_number(in, NUMBER_MAX);
}

/* The mirror of audit_line_json(): any other JSON is damage. */
int audit_line_parse(struct slice line, struct arena *arena,
		     struct audit_record *out, uint64_t *seq, struct err *e)
{
	struct reader in = rd_new(line);

	expect(&in, S("{\"v\":"));
	uint64_t version = take_number(&in, NUMBER_MAX);
	if (!in.bad && version > AUDIT_VERSION && slice_starts(in.rest, S(",")))
		return err_set(
			e, ERR_FAILED,
			"the audit log has version %" PRIu64
			" and this airlock reads version %d: use a newer airlock",
			version, AUDIT_VERSION);

	*out = (struct audit_record){0};
	uint64_t number = take_literal(&in, S(",\"seq\":"))
				  ? take_number(&in, NUMBER_MAX)
				  : 0;
	if (seq != NULL)
		*seq = number;
	expect(&in, S(",\"time\":\""));
	out->time_ms = take_time(&in);
	expect(&in, S("\",\"kind\":\""));
	out->kind = take_name(&in, kinds, ARRAY_LEN(kinds));
	expect(&in, S("\",\"verdict\":\""));
	out->verdict = take_name(&in, verdicts, ARRAY_LEN(verdicts));
	expect(&in, S("\""));
	for (size_t i = 0; i < ARRAY_LEN(fields); i++)
		if (take_literal(&in, fields[i].opening))
			take_field(&in, &fields[i], arena, out);
	expect(&in, S("}"));
	if (!rd_done(&in) || version != version_of(out) ||
	    (seq != NULL && number == 0))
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
	put_labelled(out, " ", r->action);
	put_count(out, " ", r->status);
	put_labelled(out, "  address=", r->address);
	put_labelled(out, "  rule=", r->rule);
	put_labelled(out, "  secret=", r->secret);
	put_count(out, "  sent=", r->bytes_sent);
	put_count(out, "  received=", r->bytes_received);
	put_count(out, "  scrubbed=", r->scrubbed);
	put_labelled(out, "  stand-ins: ", r->stand_ins);
	put_labelled(out, "  no credential: ", r->near_miss);
	put_labelled(out, "  ", r->reason);
	put_labelled(out, "  remedy: ", r->remedy);
	buf_u8(out, '\n');
}
