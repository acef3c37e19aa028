#include "base/text.h"

static const char base64_digits[] =
	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/* The length of the character that starts s, or 0 if it is not UTF-8. */
static size_t utf8_next(struct slice s, uint32_t *code)
{
	static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
	uint8_t first = s.ptr[0];

	*code = first;
	if (first < 0x80)
		return 1;
	size_t len = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
	if (first < 0xc0 || first > 0xf4 || len > s.len)
		return 0;
	*code = first & (0x7fU >> len);
	for (size_t i = 1; i < len; i++) {
		if ((s.ptr[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (s.ptr[i] & 0x3fU);
	}
	bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
	return *code < least[len] || *code > 0x10ffff || surrogate ? 0 : len;
}

void text_mend_utf8(char *s)
{
	struct slice all = slice_str(s);
	uint32_t code = 0;

	for (size_t at = 0, len = 0; at < all.len; at += MAX(len, 1)) {
		len = utf8_next(slice_skip(all, at), &code);
		if (len == 0)
			s[at] = '?';
	}
}

size_t text_utf8_span(struct slice s)
{
	size_t good = 0, len = 0;
	uint32_t code = 0;

	while (good < s.len &&
	       (len = utf8_next(slice_skip(s, good), &code)) > 0)
		good += len;
	return good;
}

/* C0, DEL, C1, and the line and direction controls of Unicode. */
static bool is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) ||
	       (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

void text_printable(struct buf *out, struct slice s)
{
	while (s.len > 0) {
		uint32_t code = 0;
		size_t len = utf8_next(s, &code);

		if (len == 0 || is_control(code)) {
			len = 1;
			buf_str(out, "\\x");
			text_hex(out, slice_head(s, 1));
		} else {
			buf_put(out, slice_head(s, len));
		}
		s = slice_skip(s, len);
	}
}

static size_t json_plain_run(struct slice s)
{
	size_t n = 0;

	while (n < s.len && s.ptr[n] >= 0x20 && s.ptr[n] < 0x7f &&
	       s.ptr[n] != '"' && s.ptr[n] != '\\')
		n++;
	return n;
}

/* Writes the character that starts s, and returns its length. */
static size_t json_character(struct buf *out, struct slice s)
{
	uint32_t code = 0;
	size_t len = utf8_next(s, &code);

	if (len == 0) {
		buf_str(out, "\\ufffd");
	} else if (code == '"' || code == '\\') {
		buf_put(out, code == '"' ? S("\\\"") : S("\\\\"));
	} else if (is_control(code)) {
		uint8_t unit[] = {(uint8_t)(code >> 8), (uint8_t)code};

		buf_str(out, "\\u");
		text_hex(out, slice_of(unit, sizeof(unit)));
	} else {
		buf_put(out, slice_head(s, len));
	}
	return MAX(len, 1);
}

void text_json(struct buf *out, struct slice s)
{
	buf_u8(out, '"');
	while (s.len > 0) {
		size_t len = json_plain_run(s);

		if (len > 0)
			buf_put(out, slice_head(s, len));
		else
			len = json_character(out, s);
		s = slice_skip(s, len);
	}
	buf_u8(out, '"');
}

void text_hex(struct buf *out, struct slice s)
{
	static const uint8_t digits[] = "0123456789abcdef";

	for (size_t i = 0; i < s.len; i++) {
		buf_u8(out, digits[s.ptr[i] >> 4]);
		buf_u8(out, digits[s.ptr[i] & 0xf]);
	}
}

void text_base64(struct buf *out, struct slice s)
{
	for (; s.len > 0; s = slice_skip(s, 3)) {
		char quad[4] = {'=', '=', '=', '='};
		size_t len = MIN(s.len, 3);
		uint32_t bits = 0;

		for (size_t i = 0; i < len; i++)
			bits |= (uint32_t)s.ptr[i] << (16 - 8 * i);
		for (size_t i = 0; i <= len; i++)
			quad[i] = base64_digits[bits >> (18 - 6 * i) & 0x3f];
		buf_put(out, slice_of(quad, sizeof(quad)));
	}
}

/* Or -1. Without branches, which random digits would mispredict. */
static int base64_digit(uint8_t c)
{
	return -1 + ((uint8_t)(c - 'A') < 26) * (c - 'A' + 1) +
	       ((uint8_t)(c - 'a') < 26) * (c - 'a' + 27) +
	       ((uint8_t)(c - '0') < 10) * (c - '0' + 53) + (c == '+') * 63 +
	       (c == '/') * 64;
}

bool text_unbase64(struct buf *out, struct slice s)
{
	uint8_t *room = buf_reserve(out, s.len / 4 * 3 + 2);
	uint32_t bits = 0;
	size_t nbits = 0, len = 0;
	bool padded = false, valid = room != NULL;

	for (size_t i = 0; valid && i < s.len; i++) {
		uint8_t c = s.ptr[i];
		int digit = base64_digit(c);

		if (digit < 0 || padded) {
			padded |= c == '=';
			valid = c == '=' || c == ' ' || c == '\t' ||
				c == '\r' || c == '\n';
			continue;
		}
		bits = bits << 6 | (uint32_t)digit;
		nbits += 6;
		if (nbits >= 8) {
			nbits -= 8;
			room[len++] = (uint8_t)(bits >> nbits);
		}
	}
	buf_commit(out, len);
	return valid && nbits != 6;
}

int text_hex_digit(uint8_t c)
{
	c = ascii_lower(c);
	if (c >= '0' && c <= '9')
		return c - '0';
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

void text_percent(struct buf *out, struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (ascii_is_alnum(s.ptr[i]) || slice_has(S("-._~"), s.ptr[i]))
			buf_u8(out, s.ptr[i]);
		else
			buf_printf(out, "%%%02X", s.ptr[i]);
}

void text_unpercent(struct buf *out, struct slice s)
{
	while (s.len > 0) {
		bool escape = s.len >= 3 && s.ptr[0] == '%';
		int high = escape ? text_hex_digit(s.ptr[1]) : -1;
		int low = escape ? text_hex_digit(s.ptr[2]) : -1;

		if (high >= 0 && low >= 0) {
			buf_u8(out, (uint8_t)(high << 4 | low));
			s = slice_skip(s, 3);
		} else {
			buf_u8(out, s.ptr[0]);
			s = slice_skip(s, 1);
		}
	}
}

void text_shell(struct buf *out, struct slice s)
{
	bool plain = s.len > 0;

	for (size_t i = 0; i < s.len; i++)
		plain &= ascii_is_alnum(s.ptr[i]) ||
			 slice_has(S("+,-./:@_"), s.ptr[i]);
	buf_str(out, plain ? "" : "'");
	for (size_t i = 0; i < s.len; i++)
		if (s.ptr[i] == '\'')
			buf_str(out, "'\\''");
		else
			buf_u8(out, s.ptr[i]);
	buf_str(out, plain ? "" : "'");
}
