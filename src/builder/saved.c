#include "builder/saved.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <jansson.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "builder/oci.h"
#include "builder/unpack.h"
#include "runtime/path.h"

#define OCI_INDEX "index.json"
#define OCI_MARK "oci-layout"
#define DOCKER_MANIFEST "manifest.json"
#define MEMBERS_MAX 10000
#define LINKS_MAX 8

/* A file of an archive, which is now a blob of the draft; or a link to one. */
struct member {
	struct slice path, link;
	char digest[DIGEST_SIZE];
	struct member *next;
};

struct saved {
	struct oci_source source;
	struct draft *draft;
	struct arena *arena;
	int folder; /* or else -1, and */
	struct member *members;
	size_t member_count;
	bool has_strays; /* things that do not belong */
};

/* This spares most roots from being read to the end in search of an image. */
static bool shows_root(struct slice path)
{
	struct slice top = path_next(&path);

	return slice_eq(top, S("bin")) || slice_eq(top, S("etc")) ||
	       slice_eq(top, S("usr"));
}

/* Whether this, at the top, may be a part of an image. */
static bool belongs(struct slice path)
{
	static const char *const patterns[] = {
		"",
		"blobs",
		"ingest",
		OCI_MARK,
		OCI_INDEX,
		"version",
		"repositories",
		"sha256:*",
		DOCKER_MANIFEST,
	};
	AUTO(freep) char *top = slice_dup(path_next(&path));

	for (size_t i = 0; i < ARRAY_LEN(patterns); i++)
		if (fnmatch(patterns[i], top, 0) == 0)
			return true;
	top[strcspn(top, ".")] = '\0';
	return strlen(top) == DIGEST_HEX_LEN && digest_is_hex(top);
}

static const struct member *find_member(const struct saved *s,
					struct slice path)
{
	for (int links = 0; links < LINKS_MAX; links++) {
		const struct member *m = s->members;

		while (m != NULL && !path_same(m->path, path))
			m = m->next;
		if (m == NULL || m->link.len == 0)
			return m;
		path = m->link;
	}
	return NULL;
}

/* A file of the folder, which no link may lead out of. */
static int open_file(const struct saved *s, const char *path, struct err *e)
{
	AUTO(closep)
	int place = path_open(s->folder, path,
			      RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS);
	AUTO(freep) char *again = xasprintf("/proc/self/fd/%d", place);
	struct stat st;

	if (place < 0 && errno == EXDEV)
		return err_set(e, ERR_INVALID, "%s leaves the image", path);
	if (place < 0 || fstat(place, &st) < 0)
		return err_sys(e, "%s", path);
	if (!S_ISREG(st.st_mode))
		return err_set(e, ERR_INVALID, "%s is no file", path);

	int fd = open(again, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? err_sys(e, "%s", path) : fd;
}

/* Sees that the draft has this file as a blob. */
static int take(struct saved *s, const char *path, const char *expected,
		char digest[static DIGEST_SIZE], struct err *e)
{
	if (s->folder >= 0) {
		AUTO(closep) int fd = open_file(s, path, e);

		return fd < 0 ? -1
			      : draft_put(s->draft, fd, expected, digest, e);
	}

	const struct member *m = find_member(s, slice_str(path));
	if (m == NULL)
		return err_set(e, ERR_NOT_FOUND, "the image lacks %s", path);
	memcpy(digest, m->digest, DIGEST_SIZE);
	return digest_check(expected, digest, e);
}

static int read_document(struct saved *s, const char *path, struct buf *out,
			 struct err *e)
{
	char digest[DIGEST_SIZE];

	if (take(s, path, NULL, digest, e) < 0)
		return -1;

	AUTO(closep) int fd = draft_open_blob(s->draft, digest, e);
	if (fd < 0 || fd_read_all(fd, out, e) < 0)
		return err_wrap(e, "%s", path);
	return 0;
}

static char *blob_path(const char *digest)
{
	return xasprintf("blobs/sha256/%s", digest_hex(digest));
}

static int on_document(struct oci_source *source, const char *digest,
		       UNUSED bool is_manifest, struct buf *out, struct err *e)
{
	AUTO(freep) char *path = blob_path(digest);

	return read_document(CONTAINER_OF(source, struct saved, source), path,
			     out, e);
}

static int on_layer(struct oci_source *source, const char *digest,
		    UNUSED uint64_t size, UNUSED size_t index,
		    UNUSED size_t count, struct err *e)
{
	AUTO(freep) char *path = blob_path(digest);
	char same[DIGEST_SIZE];

	return take(CONTAINER_OF(source, struct saved, source), path, digest,
		    same, e);
}

static int load_oci(struct saved *s, struct manifest *out, struct err *e)
{
	AUTO(buf_fini) struct buf index = buf_new(OCI_DOCUMENT_MAX);

	s->source = (struct oci_source){on_document, on_layer};
	if (read_document(s, OCI_INDEX, &index, e) < 0)
		return -1;
	return oci_load(&s->source, buf_slice(&index), s->arena, out, e);
}

/* The digest that a file's own name claims, as in HEX.json; or NULL. */
static const char *claimed_digest(const char *path, struct arena *arena)
{
	struct slice above = slice_str(path), name = path_last(&above);
	AUTO(freep) char *digest = NULL;

	if (slice_starts(name, S(DIGEST_PREFIX)))
		slice_cut(&name, ':');
	name = slice_cut(&name, '.');
	digest = xasprintf(DIGEST_PREFIX "%.*s", SLICE_FMT(name));
	return digest_is_valid(digest) ? arena_str(arena, slice_str(digest))
				       : NULL;
}

/* One that is not named by a digest is not compressed, and has its diff id. */
static int load_docker_layers(struct saved *s, const json_t *paths,
			      struct slice config, struct manifest *out,
			      struct err *e)
{
	json_auto_t *doc =
		json_loadb((const char *)config.ptr, config.len, 0, NULL);
	const json_t *ids =
		json_object_get(json_object_get(doc, "rootfs"), "diff_ids");

	for (size_t i = 0; i < json_array_size(paths); i++) {
		const char *path = json_string_value(json_array_get(paths, i));
		char *digest = arena_alloc(s->arena, 1, DIGEST_SIZE);
		const char *expected = claimed_digest(path, s->arena);

		if (expected == NULL)
			expected = json_string_value(json_array_get(ids, i));
		if (path == NULL || expected == NULL)
			return err_set(e, ERR_INVALID,
				       "layer %zu has no path or no digest",
				       i + 1);
		if (take(s, path, expected, digest, e) < 0 ||
		    manifest_add_layer(out, digest, e) < 0)
			return -1;
	}
	return 0;
}

/* Docker's list of images, if the first is sound; or NULL. */
static json_t *read_docker_images(struct saved *s, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(OCI_DOCUMENT_MAX);

	if (read_document(s, DOCKER_MANIFEST, &text, e) < 0)
		return NULL;

	json_auto_t *images = json_loadb((const char *)buf_slice(&text).ptr,
					 buf_len(&text), 0, NULL);
	const json_t *image = json_array_get(images, 0);

	if (json_is_string(json_object_get(image, "Config")) &&
	    json_is_array(json_object_get(image, "Layers")))
		return TAKE(images);
	err_fill(e, ERR_INVALID, DOCKER_MANIFEST " describes no image");
	return NULL;
}

static int load_docker(struct saved *s, struct manifest *out, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(OCI_DOCUMENT_MAX);
	json_auto_t *images = read_docker_images(s, e);
	const json_t *image = json_array_get(images, 0);
	const json_t *layers = json_object_get(image, "Layers");
	const char *config =
		json_string_value(json_object_get(image, "Config"));
	char digest[DIGEST_SIZE];

	if (config == NULL)
		return -1;
	if (json_array_size(images) > 1)
		return err_set(
			e, ERR_INVALID,
			"it holds %zu images; save only the one you want",
			json_array_size(images));
	if (read_document(s, config, &text, e) < 0)
		return -1;
	digest_of(buf_slice(&text), digest);
	if (digest_check(claimed_digest(config, s->arena), digest, e) < 0 ||
	    oci_read_config(buf_slice(&text), s->arena, out, e) < 0)
		return -1;
	return load_docker_layers(s, layers, buf_slice(&text), out, e);
}

static bool has(const struct saved *s, const char *name)
{
	return s->folder >= 0 ? faccessat(s->folder, name, F_OK, 0) == 0
			      : find_member(s, slice_str(name)) != NULL;
}

/* A root may well have an index.json or a manifest.json of its own. */
static bool is_surely_image(struct saved *s)
{
	struct err ignored;
	json_auto_t *images = read_docker_images(s, &ignored);

	return images != NULL || has(s, OCI_MARK);
}

/* Docker writes both, and only its own says which platform was saved. */
static int load(struct saved *s, struct manifest *out, struct err *e)
{
	*out = (struct manifest){0};
	if (s->has_strays && !is_surely_image(s))
		return 0;
	if (has(s, DOCKER_MANIFEST))
		return load_docker(s, out, e) < 0 ? -1 : 1;
	if (has(s, OCI_INDEX))
		return load_oci(s, out, e) < 0 ? -1 : 1;
	return 0;
}

static int save_contents(struct saved *s, struct unpack *u, struct member *m,
			 struct err *e)
{
	AUTO(blob_freep) struct blob *b = NULL;
	struct slice data;
	int more;

	if (blob_begin(s->draft, &b, e) < 0)
		return -1;
	while ((more = unpack_read(u, &data, e)) > 0)
		if (blob_write(b, data, e) < 0)
			return -1;
	return more < 0 ? -1 : blob_finish(b, NULL, m->digest, e);
}

/* Layers that are the same are saved once, and linked as ../ID/layer.tar. */
static int add_member(struct saved *s, struct unpack *u,
		      const struct tar_entry *entry, struct err *e)
{
	struct member *m = arena_alloc(s->arena, 1, sizeof(*m));
	struct slice link = entry->link;

	if (entry->kind == ENTRY_FOLDER || entry->kind == ENTRY_FIFO)
		return 0;
	if (s->member_count++ == MEMBERS_MAX)
		return err_set(e, ERR_LIMIT,
			       "it seems to be an image of more than %d parts",
			       MEMBERS_MAX);
	while (slice_starts(link, S("../")))
		slice_cut(&link, '/');
	m->path = arena_copy(s->arena, entry->path);
	m->next = s->members;
	s->members = m;
	if (entry->kind == ENTRY_FILE)
		return save_contents(s, u, m, e);
	m->link = link.len > 0 ? arena_copy(s->arena, link) : S(".");
	return 0;
}

int saved_from_archive(struct draft *d, int fd, struct arena *arena,
		       struct manifest *out, struct err *e)
{
	struct saved s = {.draft = d, .arena = arena, .folder = -1};
	AUTO(unpack_fini) struct unpack u = {0};
	struct allowance allowance;
	struct tar_entry entry;
	struct stat st;
	int more;

	if (fstat(fd, &st) < 0)
		return err_sys(e, "read it");
	allowance = draft_allowance(d, (uint64_t)st.st_size);
	draft_limit(d, &allowance);
	if (unpack_start(&u, fd, &allowance, e) < 0)
		return -1;
	while ((more = unpack_next(&u, &entry, e)) > 0) {
		if (shows_root(entry.path))
			return 0;
		if (!belongs(entry.path))
			s.has_strays = true;
		else if (add_member(&s, &u, &entry, e) < 0)
			return -1;
	}
	return more < 0 ? -1 : load(&s, out, e);
}

int saved_from_folder(struct draft *d, int folder, struct arena *arena,
		      struct manifest *out, struct err *e)
{
	struct saved s = {.draft = d, .arena = arena, .folder = folder};
	AUTO(closedirp) DIR *list = dir_list(folder, ".");

	for (const char *name; (name = dir_next(list)) != NULL;) {
		if (shows_root(slice_str(name)))
			return 0;
		s.has_strays |= !belongs(slice_str(name));
	}
	return load(&s, out, e);
}
