#include "inventory/pairs.h"

#include "base/buf.h"
#include "base/json_scan.h"
#include "base/reader.h"

#define KEY_MAX 100
#define QUOTED_MAX (32 * KIB)

struct list {
	struct pair *first, *last;
	struct arena *arena;
};

static void append(struct list *l, const struct pair *p)
{
	struct pair *copy = arena_alloc(l->arena, 1, sizeof(*copy));

	*copy = *p;
	if (l->last != NULL)
		l->last->next = copy;
	else
		l->first = copy;
	l->last = copy;
}

static uint8_t peek(const struct reader *r)
{
	return r->rest.len > 0 ? r->rest.ptr[0] : '\n';
}

static bool take(struct reader *r, struct slice literal)
{
	return slice_starts(r->rest, literal) &&
	       rd_take(r, literal.len).len > 0;
}

/* The run of bytes that are in the set, or else of those that are not. */
static struct slice take_run(struct reader *r, struct slice set, bool in)
{
	size_t n = 0;

	while (n < r->rest.len && slice_has(set, r->rest.ptr[n]) == in)
		n++;
	return rd_take(r, n);
}

static void skip_blanks(struct reader *r)
{
	do
		take_run(r, S(" \t"), true);
	while (take(r, S("\u00a0")) || take(r, S("\ufeff")));
}

static struct slice take_line(struct reader *r)
{
	return take_run(r, S("\r\n"), false);
}

/* Where the quote that s starts with is closed, or 0. */
static size_t closing(struct slice s)
{
	for (size_t i = 1; i < s.len; i++) {
		if (s.ptr[i] == s.ptr[0])
			return i;
		i += s.ptr[0] == '"' && s.ptr[i] == '\\';
	}
	return 0;
}

/* As dotenv reads double quotes: an unknown escape stands for itself. */
static struct slice unescape(struct slice raw, struct arena *arena)
{
	static const struct slice from = S_INIT("nrt\"\\$");
	static const char to[] = "\n\r\t\"\\$";

	if (!slice_has(raw, '\\'))
		return raw;

	struct buf out = buf_over(arena_alloc(arena, raw.len, 1), raw.len);

	for (struct reader r = rd_new(raw); rd_more(&r);) {
		uint8_t c = rd_u8(&r);

		if (c == '\\' && slice_has(from, peek(&r)))
			c = (uint8_t)to[slice_find(from, rd_u8(&r))];
		buf_u8(&out, c);
	}
	return buf_slice(&out);
}

/* Lines */

static bool is_key_byte(struct slice s, size_t i)
{
	if (s.ptr[i] == ':') /* as in npm's //host/:_authToken */
		return slice_starts(s, S("//"));
	return ascii_is_alnum(s.ptr[i]) || slice_has(S("_.-/@"), s.ptr[i]);
}

static bool read_key(struct reader *r, struct pair *p)
{
	size_t n = 0;

	if (take(r, S("export ")) || take(r, S("export\t")) ||
	    take(r, S("declare -x ")) || take(r, S("set ")) ||
	    take(r, S("$env:")) || take(r, S("- ")))
		skip_blanks(r);
	if (slice_has(S("\"'"), peek(r)))
		rd_u8(r);
	while (n < r->rest.len && is_key_byte(r->rest, n))
		n++;
	p->key = rd_take(r, n);
	if (slice_has(S("\"'"), peek(r)))
		rd_u8(r);
	skip_blanks(r);
	/* A comment with a colon is prose. */
	return n > 0 && n <= KEY_MAX &&
	       (take(r, S("=")) || (!p->commented && take(r, S(":"))));
}

static bool read_quoted(struct reader *r, struct pair *p, struct arena *arena)
{
	struct reader ahead = *r;
	uint8_t quote = peek(r);

	if (!slice_has(S("\"'`"), quote))
		return false;

	size_t end = closing(slice_head(r->rest, QUOTED_MAX));

	p->raw = slice_skip(rd_take(&ahead, end + 1), 1);
	if (end == 0 || !slice_has(S(" \t\r\n#,;\xc2"), peek(&ahead)) ||
	    (p->commented && slice_has(p->raw, '\n')))
		return false;
	p->raw.len--;
	p->value = quote == '"' ? unescape(p->raw, arena) : p->raw;
	p->expands = quote != '\'' && slice_holds(p->raw, S("${"));
	*r = ahead;
	return true;
}

static void read_bare(struct reader *r, struct pair *p)
{
	struct slice line = take_line(r);
	size_t n = 0;

	while (n < line.len &&
	       (line.ptr[n] != '#' ||
		(n > 0 && !slice_has(S(" \t"), line.ptr[n - 1]))))
		n++;
	/* In KEY=#abc the hash is part of the value. */
	if (n == 0 && line.len > 1 && line.ptr[1] != ' ')
		n = line.len;
	line = slice_trim(slice_head(line, n));
	while (slice_ends(line, S("\u00a0")))
		line = slice_trim(
			slice_head(line, line.len - strlen("\u00a0")));
	p->raw = p->value = line;
	p->expands = slice_holds(line, S("${"));
}

struct pair *pairs_of_lines(struct slice text, struct arena *arena)
{
	struct list list = {.arena = arena};
	struct slice section = S("");

	for (struct reader r = rd_new(text); rd_more(&r);) {
		take_run(&r, S(" \t\r\n"), true);
		skip_blanks(&r);
		if (take(&r, S("["))) {
			section = take_run(&r, S("]\r\n"), false);
			take(&r, S("]"));
			continue;
		}

		struct pair p = {.section = section};

		p.commented = take_run(&r, S("#;"), true).len > 0;
		skip_blanks(&r);
		if (!read_key(&r, &p)) {
			take_line(&r);
			continue;
		}
		skip_blanks(&r);
		if (read_quoted(&r, &p, arena))
			take_run(&r, S(",;"), true);
		else
			read_bare(&r, &p);
		if (p.raw.len > 0)
			append(&list, &p);
	}
	return list.first;
}

/* JSON, with comments or mistakes too */

/* With its quotes; empty if there is none here. */
static struct slice take_string(struct reader *r)
{
	if (peek(r) != '"')
		return S("");

	size_t end = closing(r->rest);

	if (end > 0)
		return rd_take(r, end + 1);
	rd_rest(r);
	return S("");
}

struct pair *pairs_of_json(struct slice text, struct arena *arena)
{
	struct list list = {.arena = arena};

	for (struct reader r = rd_new(text); rd_more(&r);) {
		take_run(&r, S("\""), false);
		struct slice key = take_string(&r);

		take_run(&r, S(" \t\r\n"), true);
		if (!take(&r, S(":")))
			continue;
		take_run(&r, S(" \t\r\n"), true);
		struct slice string = take_string(&r);

		if (key.len <= 2 || key.len > KEY_MAX || string.len <= 2)
			continue;

		struct buf value =
			buf_over(arena_alloc(arena, string.len, 1), string.len);
		struct pair p = {
			.key = slice_of(key.ptr + 1, key.len - 2),
			.raw = slice_of(string.ptr + 1, string.len - 2),
		};

		p.value = jscan_string(&value, jscan_value(string))
				  ? buf_slice(&value)
				  : p.raw;
		append(&list, &p);
	}
	return list.first;
}

/* Logins */

static void take_word(struct reader *r, struct pair *p, struct arena *arena)
{
	take_run(r, S(" \t\r\n"), true);
	if (peek(r) != '"' || !read_quoted(r, p, arena))
		p->raw = p->value = take_run(r, S(" \t\r\n"), false);
	p->expands = false;
}

struct pair *pairs_of_netrc(struct slice text, struct arena *arena)
{
	struct list list = {.arena = arena};
	struct pair word = {0}, p = {.key = S("password")};

	for (struct reader r = rd_new(text); rd_more(&r);) {
		skip_blanks(&r);
		take_word(&r, &word, arena);
		if (slice_eq(word.value, S("default"))) {
			p.section = S("");
		} else if (slice_eq(word.value, S("machine"))) {
			take_word(&r, &word, arena);
			p.section = word.value;
		} else if (slice_eq(word.value, S("login"))) {
			take_word(&r, &word, arena);
		} else if (slice_eq(word.value, S("password"))) {
			take_word(&r, &p, arena);
			if (p.raw.len > 0)
				append(&list, &p);
		}
	}
	return list.first;
}

/* HOST:PORT:DATABASE:USER:PASSWORD */
struct pair *pairs_of_pgpass(struct slice text, struct arena *arena)
{
	struct list list = {.arena = arena};

	while (text.len > 0) {
		struct slice rest = slice_trim(slice_cut(&text, '\n'));
		struct pair p = {.key = S("password")};

		p.section = slice_cut(&rest, ':');
		for (int i = 0; i < 3; i++)
			slice_cut(&rest, ':');
		p.raw = p.value = rest;
		if (rest.len > 0)
			append(&list, &p);
	}
	return list.first;
}

struct pair *pairs_of_token(struct slice text, struct arena *arena)
{
	struct list list = {.arena = arena};

	text = slice_trim(text);
	if (text.len > 0)
		append(&list, &(struct pair){.key = S("token"),
					     .raw = text,
					     .value = text});
	return list.first;
}
