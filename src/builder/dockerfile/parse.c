#include "builder/dockerfile/parse.h"

#include <ctype.h>
#include <jansson.h>

struct parser {
	struct dockerfile *file;
	struct slice rest;
	unsigned line; /* the last that was taken */
};

struct slice without_byte_order_mark(struct slice text)
{
	struct slice mark = S("\xef\xbb\xbf");

	return slice_starts(text, mark) ? slice_skip(text, mark.len) : text;
}

static struct slice take_line(struct parser *p)
{
	struct slice line = slice_cut(&p->rest, '\n');

	p->line++;
	return slice_ends(line, S("\r")) ? slice_head(line, line.len - 1)
					 : line;
}

static bool is_blank_or_comment(struct slice line)
{
	line = slice_trim(line);
	return line.len == 0 || line.ptr[0] == '#';
}

/* Comments of the form "# NAME=VALUE", before anything else. */
static int read_directives(struct parser *p, struct err *e)
{
	for (struct parser ahead = *p;; *p = ahead) {
		struct slice line = slice_trim(take_line(&ahead));
		struct slice value = slice_skip(line, 1);
		struct slice name = slice_trim(slice_cut(&value, '='));

		if (!slice_starts(line, S("#")) || !slice_has(line, '='))
			return 0;
		if (slice_eq_nocase(name, S("syntax")) ||
		    slice_eq_nocase(name, S("check")))
			continue;
		if (!slice_eq_nocase(name, S("escape")))
			return 0;
		value = slice_trim(value);
		if (!slice_eq(value, S("\\")) && !slice_eq(value, S("`")))
			return err_set(e, ERR_INVALID,
				       "line %u: the escape is \\ or `",
				       ahead.line);
		p->file->escape = (char)value.ptr[0];
	}
}

/* Whether the line is continued. If so, it loses the escape. */
static bool cut_continuation(struct slice *line, char escape)
{
	size_t n = line->len;

	while (n > 0 && isblank(line->ptr[n - 1]))
		n--;
	if (n == 0 || line->ptr[n - 1] != (uint8_t)escape)
		return false;
	*line = slice_head(*line, n - 1);
	return true;
}

static void join_lines(struct parser *p, struct slice line, struct buf *out)
{
	while (cut_continuation(&line, p->file->escape)) {
		buf_put(out, line);
		do
			line = take_line(p);
		while (is_blank_or_comment(line) && p->rest.len > 0);
		if (is_blank_or_comment(line))
			return;
	}
	buf_put(out, line);
}

/* What slice_trim() skips, so that every word moves on. */
static bool is_space(uint8_t c)
{
	return slice_trim(slice_of(&c, 1)).len == 0;
}

struct slice dockerfile_word(struct slice *rest, char escape)
{
	struct slice s = slice_trim(*rest);
	uint8_t closer = 0;
	size_t n = 0;

	for (; n < s.len && (closer != 0 || !is_space(s.ptr[n])); n++) {
		uint8_t c = s.ptr[n];

		if (c == (uint8_t)escape && closer != '\'')
			n++;
		else if (c == closer)
			closer = 0;
		else if (closer == 0 && (c == '"' || c == '\''))
			closer = c;
		else if (closer == 0 && slice_starts(slice_skip(s, n), S("${")))
			closer = '}';
	}
	*rest = slice_skip(s, n);
	return slice_head(s, n);
}

static void read_list(struct step *s, struct arena *a)
{
	json_t *list = s->text[0] == '[' ? json_loads(s->text, 0, NULL) : NULL;

	s->is_list = json_is_array(list);
	for (size_t i = 0; s->is_list && i < json_array_size(list); i++) {
		const char *item = json_string_value(json_array_get(list, i));

		s->is_list = item != NULL;
		strings_add(&s->list, a, slice_str(item));
	}
	json_decref(list);
}

/* Recognises [FD]<<[-]NAME, where the name may be in quotes. */
static bool read_marker(struct slice word, struct slice *name, bool *strips)
{
	while (word.len > 0 && isdigit(word.ptr[0]))
		word = slice_skip(word, 1);
	*strips = slice_starts(word, S("<<-"));
	*name = slice_skip(word, *strips ? 3 : 2);
	return slice_starts(word, S("<<")) && name->len > 0 &&
	       !slice_has(*name, '<');
}

static const char *without_quotes(struct arena *a, struct slice s)
{
	char *out = arena_alloc(a, s.len + 1, 1);

	for (size_t i = 0, n = 0; i < s.len; i++)
		if (!slice_has(S("\"'\\"), s.ptr[i]))
			out[n++] = (char)s.ptr[i];
	return out;
}

static int read_body(struct parser *p, struct document *d, bool strips,
		     struct err *e)
{
	AUTO(buf_fini) struct buf body = buf_new(DOCKERFILE_MAX + 1);

	while (p->rest.len > 0) {
		struct slice line = take_line(p);

		while (strips && slice_starts(line, S("\t")))
			line = slice_skip(line, 1);
		if (slice_eq(line, slice_str(d->name))) {
			d->body = arena_str(&p->file->arena, buf_slice(&body));
			return 0;
		}
		buf_put(&body, line);
		buf_u8(&body, '\n');
	}
	return err_set(e, ERR_INVALID, "no line %s ends the here-document",
		       d->name);
}

static int read_documents(struct parser *p, struct step *s, struct err *e)
{
	struct arena *a = &p->file->arena;
	struct slice name;
	bool strips;

	for (struct slice rest = slice_str(s->text); rest.len > 0;) {
		struct slice word = dockerfile_word(&rest, '\\');

		if (!read_marker(word, &name, &strips))
			continue;
		if (s->ndocuments == STEP_DOCUMENTS_MAX)
			return err_set(e, ERR_LIMIT,
				       "more than %d here-documents",
				       STEP_DOCUMENTS_MAX);
		if (s->documents == NULL)
			s->documents = arena_alloc(a, STEP_DOCUMENTS_MAX,
						   sizeof(*s->documents));

		struct document *d = &s->documents[s->ndocuments++];
		d->marker = arena_str(a, word);
		d->name = without_quotes(a, name);
		d->expands = strlen(d->name) == name.len;
		if (read_body(p, d, strips, e) < 0)
			return -1;
	}
	return 0;
}

static bool takes_documents(const struct step *s)
{
	return !s->is_list && (strcmp(s->keyword, "RUN") == 0 ||
			       strcmp(s->keyword, "COPY") == 0 ||
			       strcmp(s->keyword, "ADD") == 0);
}

static int read_step(struct parser *p, struct slice line, struct step *s,
		     struct err *e)
{
	AUTO(buf_fini) struct buf joined = buf_new(DOCKERFILE_MAX);
	struct arena *a = &p->file->arena;

	s->line = p->line;
	join_lines(p, line, &joined);

	struct slice rest = buf_slice(&joined);
	char *keyword = arena_str(a, dockerfile_word(&rest, p->file->escape));
	for (char *c = keyword; *c != '\0'; c++)
		*c = (char)toupper((uint8_t)*c);
	s->keyword = keyword;
	while (slice_starts(slice_trim(rest), S("--"))) {
		struct slice flag = dockerfile_word(&rest, p->file->escape);

		if (flag.len == 2)
			break;
		strings_add(&s->flags, a, slice_skip(flag, 2));
	}
	s->text = arena_str(a, slice_trim(rest));
	read_list(s, a);
	return takes_documents(s) ? read_documents(p, s, e) : 0;
}

int dockerfile_parse(struct slice text, struct dockerfile *out, struct err *e)
{
	struct parser p = {out, without_byte_order_mark(text)};

	*out = (struct dockerfile){.escape = '\\'};
	if (text.len > DOCKERFILE_MAX)
		return err_set(e, ERR_LIMIT, "it is over %zu bytes",
			       DOCKERFILE_MAX);
	if (slice_has(text, '\0'))
		return err_set(e, ERR_INVALID,
			       "it has a NUL byte; save it as UTF-8");
	if (read_directives(&p, e) < 0)
		return -1;
	out->steps = arena_alloc(&out->arena, DOCKERFILE_STEPS_MAX,
				 sizeof(*out->steps));
	while (p.rest.len > 0) {
		struct slice line = take_line(&p);

		if (is_blank_or_comment(line))
			continue;
		if (out->nsteps == DOCKERFILE_STEPS_MAX)
			return err_set(e, ERR_LIMIT, "it has over %d steps",
				       DOCKERFILE_STEPS_MAX);

		struct step *s = &out->steps[out->nsteps++];
		if (read_step(&p, line, s, e) < 0)
			return err_wrap(e, "line %u", s->line);
	}
	return 0;
}

void dockerfile_fini(struct dockerfile *d)
{
	arena_fini(&d->arena);
	*d = (struct dockerfile){0};
}
