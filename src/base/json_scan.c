#include "base/json_scan.h"

#include "base/reader.h"
#include "base/text.h"

#define DIGITS "0123456789"

/* Takes the next byte if it is one of these. */
static bool eat(struct reader *r, const char *these)
{
	if (!rd_more(r) || !slice_has(slice_str(these), r->rest.ptr[0]))
		return false;
	rd_u8(r);
	return true;
}

static bool eat_all(struct reader *r, const char *these)
{
	bool any = false;

	while (eat(r, these))
		any = true;
	return any;
}

static bool eat_word(struct reader *r, struct slice word)
{
	return slice_starts(r->rest, word) && rd_take(r, word.len).len > 0;
}

static void skip_space(struct reader *r)
{
	eat_all(r, " \t\r\n");
}

static bool eat_mark(struct reader *r, const char *mark)
{
	skip_space(r);
	return eat(r, mark);
}

static uint32_t read_hex4(struct reader *r)
{
	uint32_t code = 0;

	for (int i = 0; i < 4; i++) {
		int digit = text_hex_digit(rd_u8(r));

		r->bad |= digit < 0;
		code = code << 4 | ((uint32_t)digit & 15);
	}
	return code;
}

/* What follows a backslash. Half of a surrogate pair is no character. */
static uint32_t read_escape(struct reader *r)
{
	static const char meanings[] = "\"\\/\b\f\n\r\t";

	if (!eat(r, "u")) {
		size_t i = slice_find(S("\"\\/bfnrt"), rd_u8(r));

		r->bad |= meanings[i] == '\0';
		return (uint32_t)meanings[i];
	}
	uint32_t high = read_hex4(r);
	if (high < 0xd800 || high > 0xdfff)
		return high;
	uint32_t low = eat_word(r, S("\\u")) ? read_hex4(r) : 0;
	r->bad |= high > 0xdbff || low < 0xdc00 || low > 0xdfff;
	return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

static void put_utf8(struct buf *out, uint32_t code)
{
	static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
	int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	buf_u8(out, (uint8_t)(leads[more] | code >> 6 * more));
	while (more-- > 0)
		buf_u8(out, (uint8_t)(0x80 | (code >> 6 * more & 0x3f)));
}

static bool read_string(struct reader *r, struct buf *out)
{
	if (!eat(r, "\""))
		return false;
	for (uint8_t c = rd_u8(r); c != '"'; c = rd_u8(r)) {
		if (c < ' ') /* as is the end of the text */
			return false;
		if (c == '\\')
			put_utf8(out, read_escape(r));
		else
			buf_u8(out, c);
	}
	return !r->bad;
}

static bool skip_string(struct reader *r)
{
	struct buf nowhere = buf_new(0);

	return read_string(r, &nowhere);
}

static bool skip_number(struct reader *r)
{
	eat(r, "-");
	if (!eat(r, "0") && !eat_all(r, DIGITS))
		return false;
	if (eat(r, ".") && !eat_all(r, DIGITS))
		return false;
	if (!eat(r, "eE"))
		return true;
	eat(r, "+-");
	return eat_all(r, DIGITS);
}

static struct slice take_value(struct reader *r, unsigned depth);

/* From just after the opening bracket. */
static bool skip_members(struct reader *r, bool keyed, unsigned depth)
{
	const char *end = keyed ? "}" : "]";

	if (depth > JSCAN_DEPTH_MAX)
		return false;
	if (eat_mark(r, end))
		return true;
	do {
		skip_space(r);
		if (keyed && !(skip_string(r) && eat_mark(r, ":")))
			return false;
		if (take_value(r, depth).len == 0)
			return false;
	} while (eat_mark(r, ","));
	return eat(r, end);
}

static bool skip_value(struct reader *r, unsigned depth)
{
	if (eat(r, "{"))
		return skip_members(r, true, depth + 1);
	if (eat(r, "["))
		return skip_members(r, false, depth + 1);
	if (jscan_is_string(r->rest))
		return skip_string(r);
	return eat_word(r, S("true")) || eat_word(r, S("false")) ||
	       eat_word(r, S("null")) || skip_number(r);
}

static struct slice take_value(struct reader *r, unsigned depth)
{
	skip_space(r);
	struct slice start = r->rest;

	if (!skip_value(r, depth))
		return S("");
	return slice_head(start, start.len - r->rest.len);
}

struct slice jscan_value(struct slice text)
{
	struct reader r = rd_new(text);
	struct slice value = take_value(&r, 0);

	skip_space(&r);
	return rd_done(&r) ? value : S("");
}

bool jscan_next(struct slice *rest, struct slice *key, struct slice *value)
{
	struct reader r = rd_new(*rest);

	if (!eat_mark(&r, "{[,"))
		return false;
	*key = S("");
	*value = take_value(&r, 0);
	if (eat_mark(&r, ":")) {
		*key = *value;
		*value = take_value(&r, 0);
	}
	*rest = r.rest;
	return value->len > 0;
}

struct slice jscan_find(struct slice object, struct slice name)
{
	struct slice found = S(""), key, value;

	while (jscan_next(&object, &key, &value)) {
		if (!jscan_equals(key, name))
			continue;
		if (found.len > 0)
			return S("");
		found = value;
	}
	return slice_eq(found, S("null")) ? S("") : found;
}

struct slice jscan_get(struct slice object, const char *name)
{
	return jscan_find(object, slice_str(name));
}

bool jscan_string(struct buf *out, struct slice value)
{
	struct reader r = rd_new(value);

	return read_string(&r, out) && rd_done(&r) && !out->bad;
}

bool jscan_equals(struct slice value, struct slice text)
{
	uint8_t room[KIB];
	struct buf plain = buf_over(room, MIN(text.len, sizeof(room)));

	return jscan_string(&plain, value) && slice_eq(buf_slice(&plain), text);
}

bool jscan_u64(struct slice value, uint64_t max, uint64_t *out)
{
	if (jscan_is_string(value) && value.len >= 2)
		value = slice_head(slice_skip(value, 1), value.len - 2);
	return slice_to_u64(value, max, out);
}
