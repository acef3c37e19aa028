#include "workspace/git_config.h"

#include <fnmatch.h>

#include "base/mem.h"
#include "base/reader.h"

struct parser {
	struct reader in;
	struct buf word;
	char *section, *subsection;
};

/* The end of the text is a line's end, and so is CR LF. */
static uint8_t next(struct parser *p)
{
	if (slice_starts(p->in.rest, S("\r\n")))
		rd_u8(&p->in);
	return rd_more(&p->in) ? rd_u8(&p->in) : '\n';
}

static bool is_blank(uint8_t c)
{
	return c == ' ' || c == '\t' || c == '\r';
}

static char *take_word(struct parser *p)
{
	char *word = slice_dup(buf_slice(&p->word));

	buf_clear(&p->word);
	return word;
}

static void skip_line(struct parser *p)
{
	slice_cut(&p->in.rest, '\n');
}

static bool read_subsection(struct parser *p)
{
	for (uint8_t c; (c = next(p)) != '"'; buf_u8(&p->word, c))
		if (c == '\n' || (c == '\\' && (c = next(p)) == '\n'))
			return false;
	p->subsection = take_word(p);
	return next(p) == ']';
}

static bool read_section(struct parser *p)
{
	uint8_t c;

	free(TAKE(p->section));
	free(TAKE(p->subsection));
	while (ascii_is_alnum(c = next(p)) || c == '-' || c == '.')
		buf_u8(&p->word, ascii_lower(c));
	p->section = take_word(p);

	char *dot = strchr(p->section, '.');
	if (dot != NULL) {
		*dot = '\0';
		if (c == ']')
			p->subsection = xstrdup(dot + 1);
	}
	if (!is_blank(c))
		return c == ']';
	while (is_blank(c))
		c = next(p);
	return c == '"' && read_subsection(p);
}

static bool read_escape(struct parser *p)
{
	const struct slice written = S("ntb\\\""), meant = S("\n\t\b\\\"");
	uint8_t c = next(p);
	size_t at = slice_find(written, c);

	if (at < written.len)
		buf_u8(&p->word, meant.ptr[at]);
	return at < written.len || c == '\n';
}

static char *read_value(struct parser *p)
{
	size_t len = 0; /* without the blanks at its end */
	bool quoted = false;

	for (uint8_t c; (c = next(p)) != '\n';) {
		if (!quoted && (c == '#' || c == ';')) {
			skip_line(p);
			break;
		}
		if (!quoted && is_blank(c)) {
			if (len > 0)
				buf_u8(&p->word, c);
			continue;
		}
		if (c == '"')
			quoted = !quoted;
		else if (c != '\\')
			buf_u8(&p->word, c);
		else if (!read_escape(p))
			return NULL;
		len = buf_len(&p->word);
	}
	if (quoted)
		return NULL;

	char *value = take_word(p);
	value[len] = '\0';
	return value;
}

static bool read_setting(struct parser *p, uint8_t c,
			 git_setting_visitor *visit, void *arg)
{
	AUTO(freep) char *key = NULL;
	AUTO(freep) char *value = NULL;

	for (; ascii_is_alnum(c) || c == '-'; c = next(p))
		buf_u8(&p->word, ascii_lower(c));
	key = take_word(p);
	while (is_blank(c))
		c = next(p);
	if (key[0] == '\0' ||
	    (c != '\n' && (c != '=' || (value = read_value(p)) == NULL)))
		return false;
	if (p->section != NULL)
		visit(arg, &(struct git_setting){p->section, key, p->subsection,
						 value});
	return true;
}

void git_config_each(struct slice text, git_setting_visitor *visit, void *arg)
{
	struct parser p = {rd_new(text), buf_new(text.len + 1)};

	if (slice_starts(text, S("\xef\xbb\xbf")))
		rd_take(&p.in, 3);
	for (bool good = true; good && rd_more(&p.in);) {
		uint8_t c = next(&p);

		if (c == '#' || c == ';')
			skip_line(&p);
		else if (c == '[')
			good = read_section(&p);
		else if (c != '\n' && !is_blank(c))
			good = read_setting(&p, c, visit, arg);
	}
	buf_fini(&p.word);
	free(p.section);
	free(p.subsection);
}

/* Patterns for SECTION.KEY. A match in the first list settles it. */
static const char *const suspect[] = {
	"credential.*", "http.*",    "sendemail.*", "url.*",	    "*.*token*",
	"*.*pass*",	"*.*proxy*", "*.*secret*",  "*.sshcommand", NULL,
};
static const char *const harmless[] = {
	"branch.*",
	"commit.cleanup",
	"commit.template",
	"core.*",
	"diff.*",
	"extensions.*",
	"feature.*",
	"fetch.*",
	"filter.*",
	"gc.*",
	"index.*",
	"init.*",
	"lfs.repositoryformatversion",
	"merge.*",
	"pack.*",
	"pull.*",
	"push.*",
	"rebase.*",
	"remote.*",
	"rerere.*",
	"status.*",
	"submodule.*",
	"user.email",
	"user.name",
	NULL,
};

struct cleaner {
	struct buf *out;
	char *heading; /* the last one written, or NULL */
	bool found;
};

static bool is_among(const char *const *patterns, const char *name)
{
	while (*patterns != NULL && fnmatch(*patterns, name, 0) != 0)
		patterns++;
	return *patterns != NULL;
}

/* Without a URL's user, password and query. SSH's user is no secret. */
static char *without_login(const char *value)
{
	const char *mark = strstr(value, "://");

	if (mark == NULL)
		return xstrdup(value);

	const char *start = mark + strlen("://");
	const char *at = memrchr(start, '@', strcspn(start, "/"));
	const char *host = at != NULL ? at + 1 : start;
	if (slice_starts(slice_str(value), S("ssh://")) &&
	    memchr(start, ':', (size_t)(host - start)) == NULL)
		host = start;
	return xasprintf("%.*s%.*s", (int)(start - value), value,
			 (int)strcspn(host, "?"), host);
}

static void put_quoted(struct buf *out, const char *text)
{
	buf_u8(out, '"');
	for (; *text != '\0'; text++) {
		if (strchr("\n\\\"", *text) != NULL)
			buf_u8(out, '\\');
		buf_u8(out, *text == '\n' ? 'n' : (uint8_t)*text);
	}
	buf_u8(out, '"');
}

static void put_heading(struct cleaner *c, const struct git_setting *s)
{
	AUTO(freep)
	char *heading = s->subsection != NULL
				? xasprintf("%s.%s", s->section, s->subsection)
				: xstrdup(s->section);

	if (c->heading != NULL && strcmp(c->heading, heading) == 0)
		return;
	free(c->heading);
	c->heading = TAKE(heading);
	buf_printf(c->out, "[%s", s->section);
	if (s->subsection != NULL) {
		buf_u8(c->out, ' ');
		put_quoted(c->out, s->subsection);
	}
	buf_str(c->out, "]\n");
}

static void clean_setting(void *arg, const struct git_setting *s)
{
	struct cleaner *c = arg;
	AUTO(freep) char *name = xasprintf("%s.%s", s->section, s->key);
	AUTO(freep)
	char *value = s->value != NULL ? without_login(s->value) : NULL;
	bool is_suspect =
		is_among(suspect, name) ||
		(s->subsection != NULL && strstr(s->subsection, "://") != NULL);

	c->found |=
		is_suspect || (value != NULL && strcmp(value, s->value) != 0);
	if (is_suspect || !is_among(harmless, name))
		return;
	put_heading(c, s);
	buf_printf(c->out, "\t%s", s->key);
	if (value != NULL) {
		buf_str(c->out, " = ");
		put_quoted(c->out, value);
	}
	buf_u8(c->out, '\n');
}

bool git_config_clean(struct slice text, struct buf *out)
{
	struct cleaner c = {out};

	git_config_each(text, clean_setting, &c);
	free(c.heading);
	return c.found;
}
