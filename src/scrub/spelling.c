#include "scrub/spelling.h"

#include "base/text.h"

#define SECRET_SPELLED_MAX (SPELLING_LEN_MAX / 6)
#define LINE_LEN_MIN 8 /* of one line among several, such as a PEM key's */

/* Choices on which encoders differ. Every mix of them is spelled. */
enum {
	UPPER_HEX = 1 << 0,
	PLUS_FOR_SPACE = 1 << 1,
	SLASH_ESCAPED = 1 << 2,
	ASCII_ONLY = 1 << 3,
	LATIN_1 = 1 << 4, /* each byte taken for a character */
};

struct style {
	void (*encode)(struct buf *out, struct slice s,
		       const struct style *style, unsigned choices);
	/* Punctuation that percent-encoding keeps, or that JSON escapes. */
	const char *marks;
	bool everything; /* letters and digits are escaped too */
};

struct speller {
	void (*visit)(void *arg, const struct spelling *sp);
	void *arg;
};

static bool among(const char *marks, uint32_t c)
{
	return c != 0 && c < 0x80 && strchr(marks, (int)c) != NULL;
}

static void put_hex(struct buf *out, uint32_t n, unsigned width,
		    unsigned choices)
{
	const char *digits =
		choices & UPPER_HEX ? "0123456789ABCDEF" : "0123456789abcdef";

	while (width-- > 0)
		buf_u8(out, (uint8_t)digits[n >> 4 * width & 0xf]);
}

static void encode_percent(struct buf *out, struct slice s,
			   const struct style *style, unsigned choices)
{
	for (size_t i = 0; i < s.len; i++) {
		uint8_t c = s.ptr[i];

		if (ascii_is_alnum(c) ? !style->everything
				      : among(style->marks, c)) {
			buf_u8(out, c);
		} else if (c == ' ' && choices & PLUS_FOR_SPACE) {
			buf_u8(out, '+');
		} else {
			buf_u8(out, '%');
			put_hex(out, c, 2, choices);
		}
	}
}

/* Takes a character of UTF-8, or else one byte. */
static uint32_t take_character(struct slice *s, unsigned choices)
{
	uint8_t first = s->ptr[0];
	size_t len = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
	uint32_t code = first & (0x7fU >> len);
	bool valid = (choices & (ASCII_ONLY | LATIN_1)) == ASCII_ONLY &&
		     first >= 0xc2 && first <= 0xf4 && len <= s->len;

	for (size_t i = 1; valid && i < len; i++) {
		valid = (s->ptr[i] & 0xc0) == 0x80;
		code = code << 6 | (s->ptr[i] & 0x3fU);
	}
	*s = slice_skip(*s, valid ? len : 1);
	return valid ? code : first;
}

static void put_unit(struct buf *out, uint32_t unit, unsigned choices)
{
	buf_put(out, S("\\u"));
	put_hex(out, unit, 4, choices);
}

static void put_json_character(struct buf *out, uint32_t c,
			       const struct style *style, unsigned choices)
{
	static const char plain[] = "\"\\/\b\f\n\r\t", brief[] = "\"\\/bfnrt";
	bool forced = style->everything || among(style->marks, c);

	if (c > 0xffff) {
		put_unit(out, 0xd800 + ((c - 0x10000) >> 10), choices);
		put_unit(out, 0xdc00 + (c & 0x3ff), choices);
	} else if (!forced && among(plain, c) &&
		   (c != '/' || choices & SLASH_ESCAPED)) {
		buf_u8(out, '\\');
		buf_u8(out, (uint8_t)brief[strchr(plain, (int)c) - plain]);
	} else if (forced || c < 0x20 || (c > 0x7f && choices & ASCII_ONLY)) {
		put_unit(out, c, choices);
	} else if (c > 0x7f && choices & LATIN_1) {
		buf_u8(out, (uint8_t)(0xc0 | c >> 6));
		buf_u8(out, (uint8_t)(0x80 | (c & 0x3f)));
	} else {
		buf_u8(out, (uint8_t)c);
	}
}

static void encode_json(struct buf *out, struct slice s,
			const struct style *style, unsigned choices)
{
	while (s.len > 0)
		put_json_character(out, take_character(&s, choices), style,
				   choices);
}

static const struct style styles[] = {
	{encode_percent, "-._~"},		  /* RFC 3986 */
	{encode_percent, "-._~/"},		  /* Python's quote() */
	{encode_percent, "-._~!*'()"},		  /* encodeURIComponent() */
	{encode_percent, "-._~!*'();/?:@&=+$,#"}, /* encodeURI() */
	{encode_percent, "-._~$&+=:@"},		  /* Go's PathEscape() */
	{encode_percent, "-._*"},		  /* HTML forms, Java */
	{encode_percent, "-._!*()"},		  /* .NET */
	{encode_percent, "-._"},		  /* PHP */
	{encode_percent, ""},
	{encode_percent, "", .everything = true},
	{encode_json, ""},
	{encode_json, "<>&"},	   /* Go, Rails */
	{encode_json, "<>&='"},	   /* Gson */
	{encode_json, "<>&'\"+`"}, /* .NET */
	{encode_json, " !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"},
	{encode_json, "", .everything = true},
};

/* The choices that can make a difference to how s is written. */
static unsigned choices_for(const struct style *style, struct slice s)
{
	unsigned choices = UPPER_HEX;

	if (style->encode == encode_percent)
		return choices | (slice_has(s, ' ') ? PLUS_FOR_SPACE : 0);
	for (size_t i = 0; i < s.len; i++)
		if (s.ptr[i] > 0x7f)
			choices |= ASCII_ONLY | LATIN_1;
	return choices | (slice_has(s, '/') ? SLASH_ESCAPED : 0);
}

static void offer(const struct speller *to, struct spelling sp)
{
	if (sp.text.len >= SPELLING_LEN_MIN)
		to->visit(to->arg, &sp);
}

static void spell_escaped(const struct speller *to, struct spelling plain,
			  const struct style *style)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(SPELLING_LEN_MAX);
	unsigned open = choices_for(style, plain.text);
	struct spelling sp = plain;

	for (unsigned choices = 0; choices <= open; choices++) {
		if ((choices & ~open) != 0)
			continue;
		buf_clear(&text);
		style->encode(&text, plain.text, style, choices);
		sp.text = buf_slice(&text);
		offer(to, sp);
	}
}

/* The digits that depend on the secret alone, when it follows shift bytes. */
static void spell_base64(const struct speller *to, struct slice secret,
			 size_t shift)
{
	AUTO(buf_fini) struct buf bytes = buf_new_wiped(SPELLING_LEN_MAX);
	AUTO(buf_fini) struct buf text = buf_new_wiped(SPELLING_LEN_MAX);
	size_t from_bit = 8 * shift, to_bit = 8 * (shift + secret.len);

	buf_put(&bytes, slice_head(S("\0\0"), shift));
	buf_put(&bytes, secret);
	text_base64(&text, buf_slice(&bytes));

	struct spelling sp = {
		.text = slice_skip(slice_head(buf_slice(&text), to_bit / 6),
				   howmany(from_bit, 6)),
		.edge_after = to_bit % 6 != 0,
	};
	offer(to, sp);
	if (!slice_has(sp.text, '+') && !slice_has(sp.text, '/'))
		return;
	for (size_t i = 0; i < ARRAY_LEN(styles); i++)
		if (!styles[i].everything)
			spell_escaped(to, sp, &styles[i]);
	for (uint8_t *c = text.mem; c < text.mem + text.end; c++)
		*c = *c == '+' ? '-' : *c == '/' ? '_' : *c;
	offer(to, sp);
}

/*
 * Whether this line is PEM's framing, or is in a certificate. Those are public,
 * and masking them would damage every other certificate in a response.
 */
static bool is_public(struct slice line, bool *in_certificate)
{
	struct slice label = slice_skip(line, strlen("-----"));
	bool frames =
		slice_starts(line, S("-----")) &&
		(slice_starts(label, S("BEGIN ")) ||
		 slice_starts(label, S("END "))) &&
		slice_eq(slice_skip(label, slice_find(label, '-')), S("-----"));

	if (frames)
		*in_certificate =
			slice_eq(line, S("-----BEGIN CERTIFICATE-----"));
	return frames || *in_certificate;
}

/* Line by line, because nothing is ever held back past a line end. */
static void spell_plain(const struct speller *to, struct slice secret)
{
	bool in_certificate = false;

	for (struct slice rest = secret; rest.len > 0;) {
		size_t len =
			MIN(slice_find(rest, '\n'), slice_find(rest, '\r'));
		struct slice line = slice_head(rest, len);

		if (len == secret.len ||
		    (len >= LINE_LEN_MIN && !is_public(line, &in_certificate)))
			offer(to, (struct spelling){line});
		rest = slice_skip(rest, len + 1);
	}
}

void spellings_visit(struct slice secret,
		     void (*visit)(void *arg, const struct spelling *sp),
		     void *arg)
{
	const struct speller to = {visit, arg};

	if (secret.len < SPELLING_LEN_MIN)
		return;
	secret = slice_head(secret, SECRET_SPELLED_MAX);
	spell_plain(&to, secret);
	for (size_t shift = 0; shift < 3; shift++)
		spell_base64(&to, secret, shift);
	for (size_t i = 0; i < ARRAY_LEN(styles); i++)
		spell_escaped(&to, (struct spelling){secret}, &styles[i]);
}
