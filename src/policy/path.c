#include "policy/path.h"

#include "base/text.h"

#define ESCAPE_LEN 3 /* %XX */

static bool is_separator(uint8_t c)
{
	return c == '/' || c == '\\';
}

/* Nearly every path is, and then costs this one pass. */
static bool is_plain(struct slice s)
{
	uint8_t before = 0;

	for (size_t i = 0; i < s.len; i++) {
		uint8_t c = s.ptr[i];

		if (c <= ' ' || c >= 0x7f || c == '%' || c == '\\' ||
		    c == ';' || c == '#' ||
		    (before == '/' && (c == '/' || c == '.')))
			return false;
		before = c;
	}
	return true;
}

/* The value of the two hexadecimal digits that start s, or -1. */
static int hex_pair(struct slice s)
{
	int high = s.len >= 2 ? text_hex_digit(s.ptr[0]) : -1;
	int low = high >= 0 ? text_hex_digit(s.ptr[1]) : -1;

	return low >= 0 ? high << 4 | low : -1;
}

/* The byte that the %XX at the start of s stands for, or -1. */
static int escaped_byte(struct slice s)
{
	return s.len > 0 && s.ptr[0] == '%' ? hex_pair(slice_skip(s, 1)) : -1;
}

/*
 * Decodes until no escape is left, in one pass: a decoded byte may complete an
 * escape that began before it. Escapes cannot overlap, so every order and depth
 * of decoding is a step on the way to this one result.
 */
static bool decode(struct path *p)
{
	size_t len = 0;

	for (size_t i = 0; i < p->raw.len; i++) {
		if (len == sizeof(p->room))
			return false;
		p->room[len++] = p->raw.ptr[i];
		while (len >= ESCAPE_LEN) {
			int c = escaped_byte(slice_of(
				p->room + len - ESCAPE_LEN, ESCAPE_LEN));

			if (c < 0)
				break;
			len -= ESCAPE_LEN;
			p->room[len++] = c == '/' ? '\\' : (uint8_t)c;
		}
	}
	p->decoded = slice_of(p->room, len);
	return true;
}

/* Whether s starts with something that some servers turn into other text. */
static bool starts_with_disguise(struct slice s)
{
	/* What Unicode's compatibility forms make a dot or a separator of. */
	static const struct slice lookalikes[] = {
		S_INIT("\u2024"), S_INIT("\u2025"), S_INIT("\ufe30"),
		S_INIT("\ufe52"), S_INIT("\ufe68"), S_INIT("\uff0e"),
		S_INIT("\uff0f"), S_INIT("\uff3c"),
	};
	uint8_t c = s.ptr[0], next = s.len > 1 ? s.ptr[1] : 0;

	if (c == '%') /* %uXXXX */
		return ascii_lower(next) == 'u' &&
		       hex_pair(slice_skip(s, 2)) >= 0;
	if (c < 0x80) /* controls are dropped, or end the path */
		return c < ' ' || c == 0x7f;
	for (size_t i = 0; i < ARRAY_LEN(lookalikes); i++)
		if (slice_starts(s, lookalikes[i]))
			return true;
	/* ASCII in overlong UTF-8. */
	return c == 0xc0 || c == 0xc1 ||
	       (next == 0x80 &&
		(c == 0xe0 || c == 0xf0 || c == 0xf8 || c == 0xfc));
}

static bool has_disguise(struct slice s)
{
	for (; s.len > 0; s = slice_skip(s, 1))
		if (starts_with_disguise(s))
			return true;
	return false;
}

/* What lies between two separators of either kind. */
struct piece {
	/* Less what servers ignore: parameters, padding and final dots. */
	struct slice name;
	bool climbs;
};

static struct piece next_piece(struct slice *rest)
{
	struct slice s = *rest;
	size_t end = 0, len = 0, dots = 0;

	while (end < s.len && !is_separator(s.ptr[end]))
		end++;
	*rest = slice_skip(s, end + 1);
	while (len < end && s.ptr[len] != ';' && s.ptr[len] != '?' &&
	       s.ptr[len] != '#')
		len++;
	while (len > 0 && (s.ptr[len - 1] == '.' || s.ptr[len - 1] == ' '))
		dots += s.ptr[--len] == '.';
	return (struct piece){slice_trim(slice_head(s, len)),
			      len == 0 && dots >= 2};
}

/* The next name, or the empty slice when none is left. */
static struct slice next_name(struct slice *rest)
{
	struct slice name = S("");

	while (name.len == 0 && rest->len > 0)
		name = next_piece(rest).name;
	return name;
}

static size_t count_climbs(struct slice s)
{
	size_t n = 0;

	while (s.len > 0)
		n += next_piece(&s).climbs;
	return n;
}

void path_read(struct slice target, struct path *out)
{
	bool rooted = target.len > 0 && target.ptr[0] == '/';

	out->raw = out->decoded = slice_head(target, slice_find(target, '?'));
	out->plain = rooted && is_plain(out->raw);
	out->opaque = out->climbs = out->tangled = false;
	if (out->plain)
		return;
	out->opaque = !rooted || !decode(out) || has_disguise(out->decoded);
	if (out->opaque)
		return;

	struct slice rest = slice_skip(out->decoded, 1);
	/* //x/y is the path /y on the host x, to a parser of URLs. */
	bool hides_host = next_piece(&rest).name.len == 0;
	/* /a;b%2fc/d is /a/d or /a/c/d, depending on which comes first. */
	bool long_parameter =
		slice_has(out->decoded, ';') && slice_has(out->decoded, '\\');

	out->climbs = count_climbs(out->decoded) > 0;
	out->tangled = out->climbs || hides_host || long_parameter;
}

bool path_is_safe(const struct path *p)
{
	if (p->raw.len > PATH_SAFE_MAX)
		return false;
	if (p->plain)
		return true;
	if (!slice_starts(p->raw, S("/")) || slice_has(p->raw, '\\') ||
	    slice_has(p->raw, '#') || slice_has(p->raw, '\0'))
		return false;
	for (struct slice rest = slice_skip(p->raw, 1); rest.len > 0;) {
		struct slice segment = slice_cut(&rest, '/');

		if (segment.len == 0 || slice_eq(segment, S(".")) ||
		    slice_eq(segment, S("..")))
			return false;
	}
	return true;
}

/* A path being compared with a prefix, as it was sent. */
struct match {
	struct slice rest;
	bool in_scope;	/* the segment so far is an npm @scope */
	bool had_scope; /* and one was closed by %2f */
};

/*
 * Takes c from the path. An escape will do only for a byte that cannot be sent
 * otherwise, and for the slash of @scope%2fname, which is how npm spells it.
 */
static bool take_byte(struct match *m, uint8_t c)
{
	bool closes_scope = c == '/' && m->in_scope;

	if (m->rest.len > 0 && m->rest.ptr[0] == c) {
		m->rest = slice_skip(m->rest, 1);
	} else if ((closes_scope || c == ' ' || c >= 0x80) &&
		   escaped_byte(m->rest) == c) {
		m->rest = slice_skip(m->rest, ESCAPE_LEN);
		m->had_scope |= closes_scope;
	} else {
		return false;
	}
	if (c == '/')
		m->in_scope = m->rest.len > 0 && m->rest.ptr[0] == '@';
	return true;
}

/*
 * Whether some reading climbs out of the prefix that the path starts with. A
 * segment is credited with the least depth that any reading gives it.
 */
static bool climbs_out(const struct path *p, struct slice prefix)
{
	struct slice rest = slice_skip(p->decoded, prefix.len);
	size_t depth = 0;

	while (rest.len > 0) {
		struct slice segment = slice_cut(&rest, '/');
		size_t climbs = count_climbs(segment);

		if (climbs > depth)
			return true;
		if (climbs > 0)
			depth -= climbs;
		else if (next_piece(&segment).name.len > 0)
			depth++;
	}
	return false;
}

bool path_stays_under(const struct path *p, struct slice prefix)
{
	bool ends_in_slash = prefix.ptr[prefix.len - 1] == '/';
	struct match m = {.rest = p->raw};

	if (prefix.len == 1) /* no reading can leave the root */
		return slice_starts(p->raw, prefix);
	if (p->plain)
		return slice_starts(p->raw, prefix) &&
		       (ends_in_slash || p->raw.len == prefix.len ||
			p->raw.ptr[prefix.len] == '/');
	if (p->opaque)
		return false;
	for (size_t i = 0; i < prefix.len; i++)
		if (!take_byte(&m, prefix.ptr[i]))
			return false;
	if (!ends_in_slash && m.rest.len > 0 && !take_byte(&m, '/'))
		return false;
	return !p->climbs || (!m.had_scope && !climbs_out(p, prefix));
}

bool path_may_reach(const struct path *p, struct slice prefix)
{
	struct slice rest = p->decoded, wanted = next_name(&prefix);

	if (p->opaque)
		return true;
	while (wanted.len > 0) {
		struct slice name = next_name(&rest);

		if (slice_eq_nocase(name, wanted))
			wanted = next_name(&prefix);
		else if (name.len == 0 || !p->tangled)
			return false;
	}
	return true;
}
