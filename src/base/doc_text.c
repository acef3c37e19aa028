#include "base/doc_text.h"

#include "base/reader.h"
#include "base/text.h"

#define UTF8_BOM "\xef\xbb\xbf"
#define ESCAPE_LEN (sizeof("\\u0000") - 1)

/* Whether the byte at i is LF, or a CR that stands for one. */
static bool ends_line(struct slice text, size_t i)
{
	return text.ptr[i] == '\n' ||
	       (text.ptr[i] == '\r' &&
		!slice_starts(slice_skip(text, i), S("\r\n")));
}

size_t doc_text_line(struct slice text, size_t offset)
{
	size_t line = 1;

	for (size_t i = 0; i < MIN(offset, text.len); i++)
		line += ends_line(text, i);
	return line;
}

struct slice doc_text_at_line(struct slice text, size_t line)
{
	size_t start = 0, len = 0;

	for (; start < text.len && line > 1; start++)
		line -= ends_line(text, start);
	text = slice_skip(text, start);
	while (len < text.len && !ends_line(text, len))
		len++;
	return slice_trim(slice_head(text, len));
}

const char *doc_text_debris(struct slice text)
{
	static const char space[] =
		"a no-break or wide space was pasted here; type a plain one";
	static const char unseen[] =
		"an invisible character was pasted here; retype the line";
	static const char quote[] =
		"curly quotes were pasted here; type straight ones";
	static const struct {
		struct slice mark;
		const char *remedy;
	} kinds[] = {
		{S_INIT("\u00a0"), space},  {S_INIT("\u202f"), space},
		{S_INIT("\u3000"), space},  {S_INIT("\u00ad"), unseen},
		{S_INIT("\u200b"), unseen}, {S_INIT("\u200e"), unseen},
		{S_INIT("\u2060"), unseen}, {S_INIT(UTF8_BOM), unseen},
		{S_INIT("\u2018"), quote},  {S_INIT("\u201c"), quote},
		{S_INIT("\u201d"), quote},
	};

	if (slice_starts(text, S("```")))
		return "a code fence was pasted here; remove the line";
	for (; text.len > 0; text = slice_skip(text, 1))
		for (size_t i = 0; text.ptr[0] >= 0x80 && i < ARRAY_LEN(kinds);
		     i++)
			if (slice_starts(text, kinds[i].mark))
				return kinds[i].remedy;
	return NULL;
}

static bool is_high_surrogate(uint32_t unit)
{
	return unit >= 0xd800 && unit < 0xdc00;
}

static bool is_low_surrogate(uint32_t unit)
{
	return unit >= 0xdc00 && unit < 0xe000;
}

static uint32_t join_surrogates(uint32_t high, uint32_t low)
{
	return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

static void put_utf8(struct buf *out, uint32_t code)
{
	static const uint8_t lead[] = {0x00, 0xc0, 0xe0, 0xf0};
	unsigned more = code < 0x80	 ? 0
			: code < 0x800	 ? 1
			: code < 0x10000 ? 2
					 : 3;

	buf_u8(out, (uint8_t)(lead[more] | code >> (6 * more)));
	while (more-- > 0)
		buf_u8(out, (uint8_t)(0x80 | (code >> (6 * more) & 0x3f)));
}

static uint32_t read_unit(struct reader *r, bool big_endian)
{
	uint16_t unit = rd_be16(r);

	return big_endian ? unit : __builtin_bswap16(unit);
}

/* Not iconv(), which loads modules from disk: a jailed program has none. */
static int from_utf16(struct slice text, bool big_endian, struct buf *out,
		      struct err *e)
{
	for (struct reader r = rd_new(text); rd_more(&r);) {
		uint32_t code = read_unit(&r, big_endian);
		bool pair = is_high_surrogate(code);
		uint32_t low = pair ? read_unit(&r, big_endian) : 0;

		if (r.bad || is_low_surrogate(code) ||
		    pair != is_low_surrogate(low))
			return err_set(
				e, ERR_INVALID,
				"line %zu: broken UTF-16; save the file as UTF-8",
				doc_text_line(buf_slice(out), SIZE_MAX));
		put_utf8(out, pair ? join_surrogates(code, low) : code);
	}
	return 0;
}

/* Without a byte order mark, UTF-16 shows in a zero among its first bytes. */
static int to_utf8(struct slice text, struct buf *out, struct err *e)
{
	bool big =
		slice_starts(text, S("\xfe\xff")) || slice_find(text, 0) == 0;
	bool little =
		slice_starts(text, S("\xff\xfe")) || slice_find(text, 0) == 1;

	if (text.len >= 2 && (big || little))
		return from_utf16(text, big, out, e);
	buf_put(out, text);
	return 0;
}

/* The value of the \uXXXX that starts s, or 0. */
static uint32_t escaped_unit(struct slice s)
{
	uint32_t unit = 0;

	if (s.len < ESCAPE_LEN || !slice_starts(s, S("\\u")))
		return 0;
	for (size_t i = 2; i < ESCAPE_LEN; i++) {
		int digit = text_hex_digit(s.ptr[i]);

		if (digit < 0)
			return 0;
		unit = unit << 4 | (uint32_t)digit;
	}
	return unit;
}

/*
 * Each of these copies or drops the token that starts s, and returns the rest.
 * JSON spells a character past U+FFFF as two escapes, and YAML as one.
 */
static struct slice copy_escape(struct slice s, struct buf *out)
{
	uint32_t high = escaped_unit(s);
	uint32_t low = escaped_unit(slice_skip(s, ESCAPE_LEN));

	if (is_high_surrogate(high) && is_low_surrogate(low)) {
		buf_printf(out, "\\U%08x", join_surrogates(high, low));
		return slice_skip(s, 2 * ESCAPE_LEN);
	}
	buf_put(out, slice_head(s, 2));
	return slice_skip(s, 2);
}

static struct slice copy_quoted(struct slice s, struct buf *out)
{
	uint8_t quote = s.ptr[0];

	do {
		if (quote == '"' && s.ptr[0] == '\\') {
			s = copy_escape(s, out);
		} else {
			buf_u8(out, s.ptr[0]);
			s = slice_skip(s, 1);
		}
	} while (s.len > 0 && s.ptr[0] != quote);
	buf_put(out, slice_head(s, 1));
	return slice_skip(s, 1);
}

static struct slice drop_line_comment(struct slice s)
{
	while (s.len > 0 && s.ptr[0] != '\n' && s.ptr[0] != '\r')
		s = slice_skip(s, 1);
	return s;
}

/* One that never ends is left in, for the parser to refuse. */
static struct slice drop_block_comment(struct slice s, struct buf *out)
{
	const uint8_t *end = memmem(s.ptr + 2, s.len - 2, "*/", 2);

	if (end == NULL) {
		buf_put(out, s);
		return S("");
	}
	size_t len = (size_t)(end - s.ptr) + 2;

	for (size_t n = doc_text_line(s, len); n > 1; n--)
		buf_u8(out, '\n');
	return slice_skip(s, len);
}

static bool is_one_of(uint8_t c, const char *set)
{
	return slice_has(slice_str(set), c);
}

/* Also drops the comments that editors' JSON allows. */
static void respell_json(struct slice s, struct buf *out)
{
	uint8_t before = ' ';

	while (s.len > 0) {
		uint8_t c = s.ptr[0];
		bool between = is_one_of(before, " \t\r\n,[]{}\"'");

		if ((c == '"' || c == '\'') && (between || before == ':')) {
			s = copy_quoted(s, out);
		} else if (between && (c == '#' || slice_starts(s, S("//")))) {
			s = drop_line_comment(s);
		} else if (between && slice_starts(s, S("/*"))) {
			s = drop_block_comment(s, out);
			c = before;
		} else {
			buf_u8(out, c == '\t' ? ' ' : c);
			s = slice_skip(s, 1);
		}
		before = c;
	}
}

static bool looks_like_json(struct slice text)
{
	text = slice_trim(text);
	return text.len > 0 && is_one_of(text.ptr[0], "{[/");
}

int doc_text_prepare(struct slice text, struct buf *out, struct err *e)
{
	AUTO(buf_fini) struct buf utf8 = buf_new(DOC_REWRITTEN_MAX);

	if (to_utf8(text, &utf8, e) < 0)
		return -1;
	text = buf_slice(&utf8);
	while (slice_starts(text, S(UTF8_BOM)))
		text = slice_skip(text, strlen(UTF8_BOM));
	if (looks_like_json(text))
		respell_json(text, out);
	else
		buf_put(out, text);
	return 0;
}

void doc_text_expand_tabs(struct slice text, size_t width, struct buf *out)
{
	bool indenting = true;
	size_t column = 0;

	for (size_t i = 0; i < text.len; i++) {
		uint8_t c = text.ptr[i];

		indenting = indenting && is_one_of(c, " \t-");
		do {
			buf_u8(out, indenting && c == '\t' ? ' ' : c);
			column++;
		} while (indenting && c == '\t' && column % width != 0);
		if (c == '\n' || c == '\r') {
			indenting = true;
			column = 0;
		}
	}
}
