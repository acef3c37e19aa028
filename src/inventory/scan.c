#include "inventory/scan.h"

#include <errno.h>

#include "base/host.h"
#include "base/mem.h"
#include "base/text.h"
#include "command/suspect.h"
#include "inventory/pairs.h"
#include "policy/policy.h"

struct scan {
	struct slice text; /* empty for the environment */
	enum format format;
	const char *file;
	const struct pair *pairs;
	uint8_t *taken; /* for each byte, whether a finding has it */
	struct findings *out;
	const struct finding *first;
	size_t count;
};

static bool is_full(const struct scan *s)
{
	return s->count > FINDINGS_IN_FILE_MAX;
}

static bool is_taken(const struct scan *s, struct slice raw)
{
	return memchr(s->taken + (raw.ptr - s->text.ptr), 1, raw.len) != NULL;
}

/* A name is printed, so it must not be a secret that stands in its place. */
static bool is_fit_to_print(struct slice key)
{
	size_t len;

	for (size_t i = 0; i < key.len; i++)
		if (suspect_token(slice_skip(key, i), &len) != NULL)
			return false;
	return !suspect_pair(S(""), key, SUSPECT_VARIABLES);
}

static const char *unique_key(const struct scan *s, struct slice key,
			      bool commented)
{
	if (!is_fit_to_print(key))
		key = S("secret");

	AUTO(freep)
	char *name = xasprintf("%s%.*s", commented ? "#" : "", SLICE_FMT(key));
	size_t len = strlen(name), n = 1;

	for (const struct finding *f = s->first; f != NULL; f = f->next)
		n += strncmp(f->key, name, len) == 0 &&
		     (f->key[len] == '\0' || f->key[len] == '#');

	AUTO(freep) char *numbered = xasprintf("%s#%zu", name, n);

	return arena_str(&s->out->arena, slice_str(n > 1 ? numbered : name));
}

static unsigned line_at(struct slice text, size_t at)
{
	unsigned line = 1;

	text = slice_head(text, at);
	for (; slice_has(text, '\n'); line++)
		slice_cut(&text, '\n');
	return line;
}

/* p->section is taken for a host, if it is one. */
static void report(struct scan *s, enum finding_kind kind, const struct pair *p)
{
	struct arena *arena = &s->out->arena;
	struct finding f = {.kind = kind, .file = s->file};
	struct host host;
	struct err ignored;

	if (is_full(s))
		return;
	if (p->commented)
		f.kind = FOUND_COMMENTED;
	else if (p->expands && kind == FOUND_VALUE)
		f.kind = FOUND_DERIVED;
	if (s->count++ == FINDINGS_IN_FILE_MAX)
		f.kind = FOUND_UNREAD;
	f.key = unique_key(s, p->key, p->commented);
	f.value = arena_copy(arena, p->value);
	if (host_parse(p->section, &host, &ignored) == 0 && !host.is_addr)
		f.host = arena_str(arena, slice_str(host.text));
	f.preset = suspect_preset(p->key, p->value, slice_str(f.host));
	if (s->text.len > 0) {
		f.at = (size_t)(p->raw.ptr - s->text.ptr);
		f.len = p->raw.len;
		f.line = line_at(s->text, f.at);
		memset(s->taken + f.at, 1, f.len);
	}

	const struct finding *added = findings_add(s->out, &f);

	if (s->first == NULL)
		s->first = added;
}

/* Pairs */

static struct slice sibling(const struct scan *s, const struct pair *of,
			    struct slice key)
{
	for (const struct pair *p = s->pairs; p != NULL; p = p->next)
		if (!p->commented && slice_eq(p->section, of->section) &&
		    slice_eq_nocase(p->key, key))
			return p->value;
	return S("");
}

/* As one secret holds it: ID:SECRET[:TOKEN]. */
static void report_aws_key(struct scan *s, const struct pair *secret)
{
	AUTO(buf_fini) struct buf key = buf_new_wiped(4 * FORMAT_TEXT_MAX);
	struct slice id = sibling(s, secret, S("aws_access_key_id"));
	struct slice token = sibling(s, secret, S("aws_session_token"));
	struct pair p = *secret;

	buf_put(&key, id);
	buf_u8(&key, ':');
	buf_put(&key, secret->value);
	buf_str(&key, token.len > 0 ? ":" : "");
	buf_put(&key, token);
	p.section = S("");
	if (id.len > 0)
		p.value = buf_slice(&key);
	report(s, id.len > 0 ? FOUND_VALUE : FOUND_AWS_PART, &p);
}

static void report_login(struct scan *s, const struct url_login *login,
			 struct pair p)
{
	AUTO(buf_fini) struct buf password = buf_new_wiped(login->password.len);

	text_unpercent(&password, login->password);
	p.section = login->host;
	p.raw = login->password;
	p.value = buf_slice(&password);
	p.expands = slice_holds(p.raw, S("${"));
	report(s,
	       slice_starts(login->scheme, S("postgres")) ? FOUND_DATABASE
							  : FOUND_VALUE,
	       &p);
}

static enum finding_kind kind_of(struct slice key, struct slice value)
{
	size_t len;
	const struct issuer *issuer = suspect_token(value, &len);

	if (slice_holds(value, S("PRIVATE KEY-----")))
		return FOUND_PRIVATE_KEY;
	if (issuer != NULL && slice_has(issuer->prefix, '/'))
		return FOUND_WEBHOOK;
	if (slice_eq_nocase(key, S("aws_session_token")) ||
	    (issuer != NULL && slice_eq(slice_str(issuer->preset), S("aws"))))
		return FOUND_AWS_PART;
	return slice_eq(key, S("PGPASSWORD")) ? FOUND_DATABASE : FOUND_VALUE;
}

/* It is a command, which may quote a password: only a known name is shown. */
static void report_helper(struct scan *s, struct pair p)
{
	static const char *const known[] = {"gh auth", "glab auth", "store",
					    "cache",   "libsecret", "manager",
					    "keychain"};
	const char *name = "a command";

	for (size_t i = ARRAY_LEN(known); i > 0; i--)
		if (slice_holds(p.value, slice_str(known[i - 1])))
			name = known[i - 1];

	AUTO(freep) char *key = xasprintf("credential.helper (%s)", name);

	p.key = slice_str(key);
	slice_cut(&p.section, '/');
	p.section = slice_skip(p.section, 1);
	p.section = slice_cut(&p.section, '"');
	p.value = S("");
	if (!slice_holds(p.raw, S("password=")))
		p.raw.len = 0;
	report(s, FOUND_HELPER, &p);
}

static void judge_pair(struct scan *s, const struct pair *given)
{
	enum suspicion level = s->format == FORMAT_DOTENV ? SUSPECT_VARIABLES
							  : SUSPECT_SETTINGS;
	struct pair p = *given;
	struct url_login login;

	if (s->format == FORMAT_NETRC || s->format == FORMAT_PGPASS) {
		if (!slice_starts(p.value, S(POLICY_PLACEHOLDER)))
			report(s,
			       s->format == FORMAT_NETRC ? FOUND_VALUE
							 : FOUND_DATABASE,
			       &p);
	} else if (s->format == FORMAT_GIT && !p.commented &&
		   slice_starts_nocase(p.section, S("credential")) &&
		   slice_eq_nocase(p.key, S("helper"))) {
		report_helper(s, p);
	} else if (slice_starts(p.raw, S("//"))) {
		return; /* the rest of a URL, which sweep_logins() reads */
	} else if (!suspect_pair(p.key, p.value, level)) {
		if (suspect_url(p.raw, &login))
			report_login(s, &login, p);
	} else if (slice_eq_nocase(p.key, S("aws_secret_access_key"))) {
		report_aws_key(s, given);
	} else {
		struct slice registry = slice_skip(p.key, 2); /* npm's */

		p.section = slice_starts(p.key, S("//"))
				    ? slice_cut(&registry, '/')
				    : S("");
		report(s, kind_of(p.key, p.value), &p);
	}
}

/* What no pair has accounted for */

static void sweep_private_keys(struct scan *s)
{
	const struct slice begin = S("-----BEGIN "), end = S("-----END ");

	for (struct slice rest = s->text; rest.len > 0 && !is_full(s);) {
		const uint8_t *at =
			memmem(rest.ptr, rest.len, begin.ptr, begin.len);

		if (at == NULL)
			return;
		rest = slice_skip(rest, (size_t)(at - rest.ptr) + begin.len);

		struct slice label = slice_head(rest, 64);

		if (rest.len == 0 ||
		    !slice_holds(slice_cut(&label, '-'), S("PRIVATE KEY")))
			continue;

		const uint8_t *last =
			memmem(rest.ptr, rest.len, end.ptr, end.len);
		size_t len =
			last != NULL ? (size_t)(last - rest.ptr) : rest.len;
		struct slice body = slice_head(rest, len);

		rest = slice_skip(rest, len);
		/* A pair may have taken the first line of it. */
		while (body.len > 0 && is_taken(s, slice_head(body, 1)))
			body = slice_skip(body, 1);
		for (len = 0; len < body.len &&
			      !is_taken(s, slice_of(body.ptr + len, 1));)
			len++;
		if (len > 0)
			report(s, FOUND_PRIVATE_KEY,
			       &(struct pair){.key = S("private key"),
					      .raw = slice_head(body, len)});
	}
}

static void sweep_logins(struct scan *s)
{
	struct url_login login;

	for (struct slice rest = s->text;
	     !is_full(s) && suspect_url(rest, &login);) {
		if (!is_taken(s, login.password))
			report_login(s, &login,
				     (struct pair){.key = S("password")});
		rest = slice_skip(rest,
				  (size_t)(login.password.ptr - rest.ptr) +
					  login.password.len);
	}
}

static void sweep_tokens(struct scan *s)
{
	for (size_t i = 0, len = 0; i < s->text.len && !is_full(s);
	     i += MAX(len, 1)) {
		struct slice rest = slice_skip(s->text, i);

		len = 0;
		if ((i > 0 && ascii_is_alnum(s->text.ptr[i - 1])) ||
		    suspect_token(rest, &len) == NULL)
			continue;

		struct slice token = slice_head(rest, len);

		if (!is_taken(s, token))
			report(s, kind_of(S(""), token),
			       &(struct pair){.key = S("token"),
					      .raw = token,
					      .value = token});
	}
}

static const struct pair *pairs_of(struct slice text, enum format format,
				   struct arena *arena)
{
	struct slice start = slice_trim(text);

	if (format == FORMAT_NETRC)
		return pairs_of_netrc(text, arena);
	if (format == FORMAT_PGPASS)
		return pairs_of_pgpass(text, arena);
	if (format == FORMAT_TOKEN)
		return pairs_of_token(text, arena);
	if (format == FORMAT_PLAIN)
		return NULL;
	if (slice_starts(start, S("\ufeff")))
		start = slice_skip(start, strlen("\ufeff"));
	return slice_starts(start, S("{")) || slice_starts(start, S("[{"))
		       ? pairs_of_json(text, arena)
		       : pairs_of_lines(text, arena);
}

void scan_text(struct slice text, enum format format, const char *file,
	       struct findings *out)
{
	AUTO(arena_fini) struct arena arena = {0};
	struct scan s = {
		.text = text,
		.format = format,
		.file = arena_str(&out->arena, slice_str(file)),
		.pairs = pairs_of(text, format, &arena),
		.taken = arena_alloc(&arena, text.len, 1),
		.out = out,
	};

	for (const struct pair *p = s.pairs; p != NULL && !is_full(&s);
	     p = p->next)
		judge_pair(&s, p);
	sweep_private_keys(&s);
	if (format != FORMAT_PLAIN)
		sweep_logins(&s);
	sweep_tokens(&s);
}

void scan_file(const char *file, enum format format, struct buf *text,
	       struct findings *out)
{
	struct err e;

	if (format_read(file, text, &e) == 0)
		scan_text(buf_slice(text), format, file, out);
	else if (format_is_certain(format) && e.sys != ENOENT)
		findings_add(out, &(struct finding){
					  .kind = FOUND_UNREAD,
					  .file = arena_str(&out->arena,
							    slice_str(file)),
					  .key = "(unread)",
				  });
}

static bool is_variable_name(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (!ascii_is_alnum(s.ptr[i]) && s.ptr[i] != '_')
			return false;
	return s.len > 0 && s.ptr[0] > '9';
}

void scan_environment(char *const *variables, struct findings *out)
{
	AUTO(arena_fini) struct arena arena = {0};
	struct pair *first = NULL, **end = &first;

	for (; *variables != NULL; variables++) {
		struct pair *p = arena_alloc(&arena, 1, sizeof(*p));

		p->value = slice_str(*variables);
		p->key = slice_cut(&p->value, '=');
		p->raw = p->value = slice_trim(p->value);
		if (is_variable_name(p->key)) {
			*end = p;
			end = &p->next;
		}
	}

	struct scan s = {.format = FORMAT_DOTENV,
			 .file = "",
			 .pairs = first,
			 .out = out};

	for (const struct pair *p = first; p != NULL; p = p->next)
		judge_pair(&s, p);
}
