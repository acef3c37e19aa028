#include "image/names.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "image/shelf.h"

#define SHORT_DIGEST_LEN 12

static bool is_word(struct slice s, struct slice punctuation)
{
	for (size_t i = 0; i < s.len; i++)
		if (!ascii_is_alnum(s.ptr[i]) &&
		    !slice_has(punctuation, s.ptr[i]))
			return false;
	return s.len > 0 && !slice_eq(s, S(".")) && !slice_eq(s, S(".."));
}

static bool take_word(struct slice s, char *out, size_t size)
{
	return is_word(s, S("._-")) && slice_to_str(s, out, size);
}

/* A word, or an image's name, whose first part may be a host and port. */
static bool take_name(struct slice s, char out[static TEMPLATE_NAME_MAX + 1])
{
	struct slice rest = s;

	if (slice_has(s, '/') && !is_word(slice_cut(&rest, '/'), S("._-:[]")))
		return false;
	do {
		if (!is_word(slice_cut(&rest, '/'), S("._-")))
			return false;
	} while (rest.len > 0);
	return !slice_ends(s, S("/")) &&
	       slice_to_str(s, out, TEMPLATE_NAME_MAX + 1);
}

/* A name is one folder, in whose name each slash is a plus. Returns out. */
static char *respell(const char *name, char from, char to,
		     char out[static TEMPLATE_NAME_MAX + 1])
{
	snprintf(out, TEMPLATE_NAME_MAX + 1, "%s", name);
	for (char *c = out; (c = strchr(c, from)) != NULL;)
		*c = to;
	return out;
}

static bool take_digest(struct slice s, char out[static DIGEST_SIZE])
{
	return slice_starts(s, S(DIGEST_PREFIX)) &&
	       s.len >= strlen(DIGEST_PREFIX) + SHORT_DIGEST_LEN &&
	       slice_to_str(s, out, DIGEST_SIZE) &&
	       digest_is_hex(digest_hex(out));
}

static bool take_label(struct slice text, struct label *r)
{
	if (slice_starts(text, S(DIGEST_PREFIX)))
		return take_digest(text, r->digest);

	bool pinned = slice_has(text, '@');
	struct slice named = slice_cut(&text, '@');
	struct slice tag = named;

	while (slice_has(tag, '/'))
		slice_cut(&tag, '/');

	bool tagged = slice_has(tag, ':');
	slice_cut(&tag, ':');
	return take_name(slice_head(named, named.len - tag.len - tagged),
			 r->name) &&
	       (!tagged || take_word(tag, r->tag, sizeof(r->tag))) &&
	       (!pinned || take_digest(text, r->digest));
}

int label_parse(const char *text, struct label *out, struct err *e)
{
	*out = (struct label){0};
	if (!take_label(slice_str(text), out))
		return err_set(
			e, ERR_INVALID,
			"\"%.300s\" cannot name a template: give NAME or NAME:TAG, in letters, digits and \"._-/\", or sha256: and 12 to 64 hexadecimal digits",
			text);
	return 0;
}

void label_complete(struct label *r)
{
	if (r->tag[0] == '\0' && r->digest[0] == '\0')
		snprintf(r->tag, sizeof(r->tag), "latest");
}

int label_parse_new(const char *name, struct label *out, struct err *e)
{
	if (label_parse(name, out, e) < 0)
		return -1;
	if (out->digest[0] != '\0' || strcmp(out->name, TEMPLATE_HOST) == 0)
		return err_set(
			e, ERR_INVALID,
			"a new template cannot be called \"%s\": give NAME or NAME:TAG, other than \"" TEMPLATE_HOST
			"\"",
			name);
	label_complete(out);
	return 0;
}

int names_check_tenant(const char *tenant, struct err *e)
{
	char word[NAME_MAX + 1];

	if (tenant != NULL && !take_word(slice_str(tenant), word, sizeof(word)))
		return err_set(e, ERR_INVALID,
			       "\"%.300s\" cannot name a tenant", tenant);
	return 0;
}

static const char *or_default(const char *tenant)
{
	return tenant != NULL ? tenant : "default";
}

struct search {
	const struct label *pattern;
	struct name_visitor visitor;
	struct label found;
	struct err *e;
};

/* Takes `step` on the entry `only` of a folder or, if that is "", on all. */
static int search_in(struct search *s, int dir, const char *path,
		     const char *only,
		     int (*step)(struct search *s, int dir, const char *entry))
{
	AUTO(closedirp) DIR *list = dir_list(dir, path);
	int result = 0;

	if (list == NULL)
		return errno == ENOENT ? 0 : err_sys(s->e, "list %s", path);
	if (only[0] != '\0')
		return step(s, dirfd(list), only);
	for (const char *entry; result == 0 && (entry = dir_next(list));)
		result = step(s, dirfd(list), entry);
	return result;
}

static int search_tag(struct search *s, int dir, const char *tag)
{
	char *digest = memset(s->found.digest, 0, DIGEST_SIZE);

	if (readlinkat(dir, tag, digest, DIGEST_SIZE - 1) < 0)
		return errno == ENOENT ? 0 : err_sys(s->e, "read tag %s", tag);
	if (!digest_is_valid(digest) ||
	    !slice_starts(slice_str(digest), slice_str(s->pattern->digest)))
		return 0;
	snprintf(s->found.tag, sizeof(s->found.tag), "%s", tag);
	return s->visitor.visit(s->visitor.arg, &s->found, dir, s->e);
}

static int search_name(struct search *s, int dir, const char *name)
{
	respell(name, '+', '/', s->found.name);
	return search_in(s, dir, name, s->pattern->tag, search_tag);
}

static int search_tenant(struct search *s, int dir, const char *tenant)
{
	char name[TEMPLATE_NAME_MAX + 1];

	return search_in(s, dir, tenant,
			 respell(s->pattern->name, '/', '+', name),
			 search_name);
}

int names_each(int shelf, const char *tenant, const struct label *pattern,
	       struct name_visitor visitor, struct err *e)
{
	struct search s = {.pattern = pattern, .visitor = visitor, .e = e};

	if (names_check_tenant(tenant, e) < 0)
		return -1;
	return search_in(&s, shelf, SHELF_NAMES, or_default(tenant),
			 search_tenant);
}

int names_each_anywhere(int shelf, const struct label *pattern,
			struct name_visitor visitor, struct err *e)
{
	struct search s = {.pattern = pattern, .visitor = visitor, .e = e};

	return search_in(&s, shelf, SHELF_NAMES, "", search_tenant);
}

int names_set(int shelf, const char *tenant, const struct label *r,
	      struct err *e)
{
	char name[TEMPLATE_NAME_MAX + 1];
	const char *path[] = {SHELF_NAMES, or_default(tenant),
			      respell(r->name, '/', '+', name)};
	AUTO(closep) int folder = -1;

	if (names_check_tenant(tenant, e) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(path); i++) {
		AUTO(closep) int above = TAKE_FD(folder);

		folder = home_subfolder(i > 0 ? above : shelf, path[i], e);
		if (folder < 0)
			return -1;
	}
	/* The link is made outside `names`, where nobody looks. */
	uint64_t nonce;
	REQUIRE(getrandom(&nonce, sizeof(nonce), 0) == sizeof(nonce));
	AUTO(freep) char *link = xasprintf("name-%016" PRIx64, nonce);
	if (symlinkat(r->digest, shelf, link) < 0 ||
	    renameat(shelf, link, folder, r->tag) < 0 || fsync(folder) < 0)
		return err_sys(e, "name the template");
	return 0;
}
