#include "builder/dockerfile/copy.h"

#include <openssl/evp.h>
#include <time.h>

#include "base/fd.h"
#include "base/mem.h"
#include "builder/dockerfile/add.h"
#include "builder/dockerfile/place.h"
#include "wire/ustar.h"

struct copier {
	struct ustar layer;
	const struct copy *copy;
	struct draft *draft;
	struct blob *blob;
	EVP_MD_CTX *hash;
	struct place target;
	bool into_folder;
	const char *from; /* the source that is being walked */
	struct arena arena;
};

static void copier_fini(struct copier *c)
{
	ustar_fini(&c->layer);
	blob_free(c->blob);
	EVP_MD_CTX_free(c->hash);
	arena_fini(&c->arena);
}

static int on_bytes(struct ustar *l, struct slice bytes, struct err *e)
{
	return blob_write(CONTAINER_OF(l, struct copier, layer)->blob, bytes,
			  e);
}

static void on_fingerprint(struct ustar *l, struct slice bytes)
{
	struct copier *c = CONTAINER_OF(l, struct copier, layer);

	REQUIRE(EVP_DigestUpdate(c->hash, bytes.ptr, bytes.len) == 1);
}

static struct ustar_entry new_entry(const struct copier *c, const char *path,
				    mode_t mode)
{
	struct ustar_entry entry = {path, mode, .time = time(NULL)};

	if (c->copy->owner != NULL) {
		entry.uid = c->copy->owner->uid;
		entry.gid = c->copy->owner->gid;
	}
	return entry;
}

static struct ustar_entry copied_entry(const struct copier *c, const char *path,
				       mode_t mode)
{
	if (c->copy->mode != NULL && !S_ISLNK(mode))
		mode = (mode & S_IFMT) | *c->copy->mode;
	return new_entry(c, path, mode);
}

/* Those on the way to the target that are missing, and perhaps the target. */
static int make_folders(struct copier *c, bool target_too, struct err *e)
{
	const char *path = c->target.path;

	for (size_t n = 1; n <= strlen(path); n++) {
		struct place p;

		if (path[n] != '/' && (path[n] != '\0' || !target_too))
			continue;
		if (place_find(c->copy->root,
			       arena_str(&c->arena, slice_of(path, n)), &p,
			       e) < 0)
			return -1;
		if (p.st.st_mode != 0 && !S_ISDIR(p.st.st_mode))
			return err_set(e, ERR_INVALID, "/%s is not a folder",
				       p.path);

		struct ustar_entry entry = new_entry(c, p.path, S_IFDIR | 0755);
		if (p.st.st_mode == 0 && ustar_header(&c->layer, &entry, e) < 0)
			return -1;
	}
	return 0;
}

/* A folder merges with one that a link leads to, as /bin does to /usr/bin. */
static int add_node(struct copier *c, const struct ustar_node *n,
		    const char *path, struct err *e)
{
	struct ustar_entry entry = copied_entry(c, path, n->st.st_mode);
	struct place there;
	struct err ignored;

	entry.time = n->st.st_mtime;
	if (c->copy->owner == NULL && c->copy->source->root.view != NULL) {
		entry.uid = n->st.st_uid;
		entry.gid = n->st.st_gid;
	}
	if (place_find(c->copy->root, path, &there, &ignored) == 0 &&
	    S_ISDIR(there.st.st_mode)) {
		if (S_ISREG(n->st.st_mode))
			return err_set(e, ERR_INVALID,
				       "/%s is a folder, and not a file", path);
		if (S_ISDIR(n->st.st_mode))
			entry.path = there.path;
	}
	return entry.path[0] != '\0' ? ustar_add(&c->layer, n, entry, e) : 0;
}

static int visit(void *owner, const struct ustar_node *n, struct err *e)
{
	struct copier *c = owner;
	AUTO(freep) char *from = place_join(c->from, n->path);
	AUTO(freep) char *to = place_join(c->target.path, n->path);

	switch (source_judge(c->copy->source, from, &n->st)) {
	case SOURCE_TAKE:
		return add_node(c, n, to, e);
	case SOURCE_SEARCH:
		return USTAR_ENTER;
	default:
		return USTAR_PASS;
	}
}

static int copy_folder(struct copier *c, const struct place *from,
		       struct err *e)
{
	c->from = from->path;
	if (make_folders(c, true, e) < 0)
		return -1;
	return place_walk(&c->copy->source->root, from, visit, c, e);
}

/* Where a single file goes, for the caller to free(); or NULL. */
static char *place_file(struct copier *c, const char *name, struct err *e)
{
	if (make_folders(c, c->into_folder, e) < 0)
		return NULL;
	return place_join(c->target.path, c->into_folder ? basename(name) : "");
}

static int visit_file(void *owner, const struct ustar_node *n, struct err *e)
{
	struct copier *c = owner;
	AUTO(freep) char *to = place_file(c, c->from, e);

	return to != NULL ? add_node(c, n, to, e) : -1;
}

static int copy_file(struct copier *c, const char *name,
		     const struct place *from, struct err *e)
{
	c->from = name;
	return place_walk(&c->copy->source->root, from, visit_file, c, e);
}

static int unpack_or_copy(struct copier *c, const char *name,
			  const struct place *from, struct err *e)
{
	AUTO(closep) int fd = place_open(&c->copy->source->root, from, e);
	AUTO(add_fini) struct add archive = {0};
	int is_archive = fd >= 0 ? add_start(&archive, c->draft, fd, e) : -1;

	if (is_archive == 0)
		return copy_file(c, name, from, e);
	if (is_archive < 0 || make_folders(c, true, e) < 0 ||
	    add_pour(&archive, c->target.path, c->copy->owner, &c->layer, e) <
		    0)
		return err_wrap(e, "%s", name);
	return 0;
}

static int copy_content(struct copier *c, const struct copy_item *item,
			struct err *e)
{
	AUTO(freep) char *to = place_file(c, item->name, e);
	struct ustar_entry entry = copied_entry(c, to, S_IFREG | 0644);

	entry.size = strlen(item->content);
	if (to == NULL || ustar_header(&c->layer, &entry, e) < 0)
		return -1;
	return ustar_data(&c->layer, slice_str(item->content), e);
}

/* Both the name and what its links lead to must be there for the taking. */
static int find_source(const struct copier *c, const char *name,
		       struct place *out, struct err *e)
{
	const struct source *s = c->copy->source;

	if (place_find(&s->root, name, out, e) < 0)
		return -1;

	if (source_judge(s, name, &out->st) == SOURCE_LEAVE ||
	    source_judge(s, out->path, &out->st) == SOURCE_LEAVE ||
	    !(S_ISDIR(out->st.st_mode) || S_ISREG(out->st.st_mode)))
		out->st.st_mode = 0;
	return 0;
}

static int copy_match(struct copier *c, const char *name,
		      const struct place *from, struct err *e)
{
	if (S_ISDIR(from->st.st_mode))
		return copy_folder(c, from, e);
	return c->copy->unpacks ? unpack_or_copy(c, name, from, e)
				: copy_file(c, name, from, e);
}

static int refuse_missing(const struct copier *c, const char *name,
			  struct err *e)
{
	return err_set(e, ERR_NOT_FOUND, "%s is not in %s", name,
		       c->copy->source->root.view != NULL
			       ? "what it is copied from"
			       : "the context, or .dockerignore leaves it out");
}

static int count_source(const struct copier *c, size_t *sources, struct err *e)
{
	if (++*sources > 1 && !c->into_folder)
		return err_set(
			e, ERR_INVALID,
			"with several sources, the target must end in a slash");
	return 0;
}

/* A wildcard may match nothing, as long as something else is copied. */
static int copy_pattern(struct copier *c, const char *given, size_t *sources,
			struct err *e)
{
	bool climbs;
	AUTO(freep) char *pattern = place_clean(given, &climbs);
	size_t before = *sources;
	struct strings names;

	if (climbs && c->copy->source->root.view == NULL)
		return err_set(e, ERR_DENIED, "%s is outside the context",
			       given);
	if (place_glob(&c->copy->source->root, pattern, &names, &c->arena, e) <
	    0)
		return -1;
	for (size_t i = 0; i < names.n; i++) {
		struct place from;

		if (find_source(c, names.items[i], &from, e) < 0)
			return -1;
		if (from.st.st_mode != 0 &&
		    (count_source(c, sources, e) < 0 ||
		     copy_match(c, names.items[i], &from, e) < 0))
			return -1;
	}
	if (*sources == before && strpbrk(pattern, "*?[") == NULL)
		return refuse_missing(c, given, e);
	return 0;
}

static int copy_items(struct copier *c, struct err *e)
{
	size_t sources = 0;

	if (c->copy->nitems == 0)
		return make_folders(c, true, e);
	for (size_t i = 0; i < c->copy->nitems; i++) {
		const struct copy_item *item = &c->copy->items[i];

		if (item->content == NULL) {
			if (copy_pattern(c, item->name, &sources, e) < 0)
				return -1;
		} else if (count_source(c, &sources, e) < 0 ||
			   copy_content(c, item, e) < 0) {
			return -1;
		}
	}
	return sources > 0 ? 0 : refuse_missing(c, c->copy->items[0].name, e);
}

int copy_make_layer(struct draft *draft, const struct copy *copy,
		    struct copy_result *out, struct err *e)
{
	AUTO(copier_fini)
	struct copier c = {{on_bytes, on_fingerprint}, copy, draft};
	struct slice target = slice_str(copy->target);
	uint8_t sum[EVP_MAX_MD_SIZE];
	unsigned len;

	c.hash = EVP_MD_CTX_new();
	REQUIRE(c.hash != NULL && EVP_DigestInit(c.hash, EVP_sha256()) == 1);
	if (place_find(copy->root, copy->target, &c.target, e) < 0)
		return -1;
	c.into_folder = S_ISDIR(c.target.st.st_mode) ||
			slice_ends(target, S("/")) ||
			slice_ends(target, S("/."));
	if (blob_begin(draft, &c.blob, e) < 0 || copy_items(&c, e) < 0 ||
	    ustar_end(&c.layer, e) < 0)
		return -1;
	REQUIRE(EVP_DigestFinal(c.hash, sum, &len) == 1);
	digest_of(slice_of(sum, len), out->fingerprint);
	return blob_finish(c.blob, NULL, out->layer, e);
}
