#include "wire/ustar.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <tar.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"

#define BLOCK 512
#define CHUNK (64 * KIB)
#define OCTAL_7_MAX 07777777
#define OCTAL_11_MAX 077777777777
#define PAX_TYPE 'x'
#define PAX_MAX (3 * (size_t)PATH_MAX)

/* POSIX.1-2008, pax: "ustar Interchange Format". */
struct header {
	char name[100], mode[8], uid[8], gid[8], size[12], time[12], sum[8];
	char type, target[100], magic[TMAGLEN], version[TVERSLEN];
	char unused[247];
};
_Static_assert(sizeof(struct header) == BLOCK, "a header is one block");

struct linked_file {
	dev_t device;
	ino_t inode;
	const char *path;
};

static const uint8_t zeroes[2 * BLOCK];

static void keep(UNUSED void *file)
{
}

void ustar_fini(struct ustar *u)
{
	tdestroy(TAKE(u->linked), keep);
	arena_fini(&u->arena);
}

int ustar_data(struct ustar *u, struct slice data, struct err *e)
{
	if (u->fingerprint != NULL)
		u->fingerprint(u, data);
	u->offset += data.len;
	return data.len > 0 ? u->write(u, data, e) : 0;
}

static int pad(struct ustar *u, struct err *e)
{
	return ustar_data(u, slice_of(zeroes, -u->offset % BLOCK), e);
}

int ustar_end(struct ustar *u, struct err *e)
{
	if (pad(u, e) < 0)
		return -1;
	return ustar_data(u, slice_of(zeroes, sizeof(zeroes)), e);
}

#define PUT_OCTAL(field, n)                                                    \
	snprintf(field, sizeof(field), "%0*" PRIo64, (int)sizeof(field) - 1,   \
		 (uint64_t)(n))
#define PUT_TEXT(field, text)                                                  \
	memcpy(field, text, MIN(strlen(text), sizeof(field)))

/* What does not fit is cut: an extended header has said it in full. */
static int put_block(struct ustar *u, const struct ustar_entry *entry,
		     char type, struct err *e)
{
	struct header h = {
		.type = type, .magic = TMAGIC, .version = {'0', '0'}};
	struct slice bytes = slice_of(&h, sizeof(h));
	unsigned sum = 0;

	if (pad(u, e) < 0)
		return -1;
	PUT_TEXT(h.name, entry->path);
	if (entry->target != NULL)
		PUT_TEXT(h.target, entry->target);
	PUT_OCTAL(h.mode, entry->mode & ALLPERMS);
	PUT_OCTAL(h.uid, MIN(entry->uid, OCTAL_7_MAX));
	PUT_OCTAL(h.gid, MIN(entry->gid, OCTAL_7_MAX));
	PUT_OCTAL(h.size, MIN(entry->size, OCTAL_11_MAX));
	if (u->fingerprint != NULL)
		u->fingerprint(u, bytes);
	PUT_OCTAL(h.time, MIN(MAX(entry->time, 0), OCTAL_11_MAX));
	memset(h.sum, ' ', sizeof(h.sum));
	for (size_t i = 0; i < bytes.len; i++)
		sum += bytes.ptr[i];
	PUT_OCTAL(h.sum, sum);
	u->offset += bytes.len;
	return u->write(u, bytes, e);
}

/* "LENGTH KEY=VALUE\n", where the length counts its own digits. */
static void pax_text(struct buf *out, const char *key, const char *value)
{
	size_t len = strlen(key) + strlen(value) + strlen(" =\n") + 1;

	for (size_t power = 10; len >= power; power *= 10)
		len++;
	buf_printf(out, "%zu %s=%s\n", len, key, value);
}

static void pax_number(struct buf *out, const char *key, uint64_t n,
		       uint64_t fits)
{
	char text[24];

	if (n <= fits)
		return;
	snprintf(text, sizeof(text), "%" PRIu64, n);
	pax_text(out, key, text);
}

static int put_extension(struct ustar *u, const struct ustar_entry *entry,
			 struct err *e)
{
	AUTO(buf_fini) struct buf pax = buf_new(PAX_MAX);
	size_t fits = sizeof((struct header){0}.name);

	if (strlen(entry->path) > fits)
		pax_text(&pax, "path", entry->path);
	if (slice_str(entry->target).len > fits)
		pax_text(&pax, "linkpath", entry->target);
	if (buf_len(&pax) > 0)
		pax_text(&pax, "hdrcharset", "BINARY");
	pax_number(&pax, "uid", entry->uid, OCTAL_7_MAX);
	pax_number(&pax, "gid", entry->gid, OCTAL_7_MAX);
	pax_number(&pax, "size", entry->size, OCTAL_11_MAX);
	if (pax.bad)
		return err_set(e, ERR_LIMIT, "a name is too long: %s",
			       entry->path);
	if (buf_len(&pax) == 0)
		return 0;
	if (put_block(u, &(struct ustar_entry){"pax", .size = buf_len(&pax)},
		      PAX_TYPE, e) < 0)
		return -1;
	return ustar_data(u, buf_slice(&pax), e);
}

static char type_of(const struct ustar_entry *entry)
{
	switch (entry->mode & S_IFMT) {
	case S_IFDIR:
		return DIRTYPE;
	case S_IFLNK:
		return SYMTYPE;
	case S_IFIFO:
		return FIFOTYPE;
	default:
		return entry->target != NULL ? LNKTYPE : REGTYPE;
	}
}

int ustar_header(struct ustar *u, const struct ustar_entry *entry,
		 struct err *e)
{
	if (put_extension(u, entry, e) < 0)
		return -1;
	return put_block(u, entry, type_of(entry), e);
}

struct ustar_entry ustar_entry_of(const char *path, const struct stat *st)
{
	return (struct ustar_entry){path, st->st_mode, st->st_uid, st->st_gid,
				    st->st_mtime};
}

static int compare_files(const void *a, const void *b)
{
	return memcmp(a, b, offsetof(struct linked_file, path));
}

/* The name that this file already has in the layer, or NULL. */
static const char *earlier_name(struct ustar *u, const struct stat *st,
				const char *path)
{
	struct linked_file *file = arena_alloc(&u->arena, 1, sizeof(*file));

	*file = (struct linked_file){st->st_dev, st->st_ino};
	struct linked_file **slot = tsearch(file, &u->linked, compare_files);
	REQUIRE(slot != NULL);
	if (*slot != file)
		return strcmp((*slot)->path, path) != 0 ? (*slot)->path : NULL;
	file->path = arena_str(&u->arena, slice_str(path));
	return NULL;
}

static int add_file(struct ustar *u, const struct ustar_node *n,
		    struct ustar_entry entry, struct err *e)
{
	AUTO(closep)
	int fd = openat(n->dir, n->name,
			O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	uint8_t chunk[CHUNK];

	if (fd < 0)
		return err_sys(e, "read %s", n->path);
	entry.size = (uint64_t)n->st.st_size;
	if (ustar_header(u, &entry, e) < 0)
		return -1;
	for (uint64_t left = entry.size; left > 0;) {
		ssize_t got = read(fd, chunk, MIN(left, sizeof(chunk)));

		if (got < 0)
			return err_sys(e, "read %s", n->path);
		if (got == 0)
			return err_set(e, ERR_FAILED,
				       "%s changed while it was read", n->path);
		if (ustar_data(u, slice_of(chunk, (size_t)got), e) < 0)
			return -1;
		left -= (uint64_t)got;
	}
	return 0;
}

int ustar_add(struct ustar *u, const struct ustar_node *n,
	      struct ustar_entry entry, struct err *e)
{
	char target[PATH_MAX + 1] = "";

	if (slice_starts(slice_str(basename(entry.path)), S(USTAR_WHITEOUT)))
		return err_set(
			e, ERR_INVALID,
			"%s: a layer cannot hold a name that starts with %s",
			entry.path, USTAR_WHITEOUT);
	switch (n->st.st_mode & S_IFMT) {
	case S_IFREG:
		if (n->st.st_nlink > 1)
			entry.target = earlier_name(u, &n->st, entry.path);
		return entry.target != NULL ? ustar_header(u, &entry, e)
					    : add_file(u, n, entry, e);
	case S_IFLNK:
		if (n->target == NULL &&
		    readlinkat(n->dir, n->name, target, PATH_MAX) < 0)
			return err_sys(e, "read the link %s", n->path);
		entry.target = n->target != NULL ? n->target : target;
		return ustar_header(u, &entry, e);
	case S_IFDIR:
	case S_IFIFO:
		return ustar_header(u, &entry, e);
	default:
		return 0;
	}
}

struct walk {
	ustar_visit *visit;
	void *owner;
	unsigned depth;
	struct err *e;
};

static int walk_folder(struct walk *w, int dir, const char *prefix);

/* NOLINTNEXTLINE(misc-no-recursion): at most USTAR_DEPTH_MAX deep */
static int walk_node(struct walk *w, int dir, const char *prefix,
		     const char *name)
{
	AUTO(freep)
	char *path = xasprintf("%s%s%s", prefix, *prefix ? "/" : "", name);
	struct ustar_node n = {dir, name, path};

	if (fstatat(dir, name, &n.st, AT_SYMLINK_NOFOLLOW) < 0)
		return err_sys(w->e, "look at %s", path);

	int next = w->visit(w->owner, &n, w->e);
	if (next != USTAR_ENTER || !S_ISDIR(n.st.st_mode))
		return next < 0 ? -1 : 0;

	AUTO(closep)
	int fd = openat(dir, name,
			O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return err_sys(w->e, "open %s", path);
	return walk_folder(w, fd, path);
}

static int is_child(const struct dirent *d)
{
	return strcmp(d->d_name, ".") != 0 && strcmp(d->d_name, "..") != 0;
}

static int by_bytes(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int walk_folder(struct walk *w, int dir, const char *prefix)
{
	AUTO(freep) struct dirent **names = NULL;
	int result = 0;

	if (w->depth == USTAR_DEPTH_MAX)
		return err_set(w->e, ERR_LIMIT, "folders nest over %d deep: %s",
			       USTAR_DEPTH_MAX, prefix);

	int count = scandirat(dir, ".", &names, is_child, by_bytes);
	if (count < 0)
		return err_sys(w->e, "list %s/", prefix);
	w->depth++;
	for (int i = 0; i < count; i++) {
		if (result == 0)
			result = walk_node(w, dir, prefix, names[i]->d_name);
		free(names[i]);
	}
	w->depth--;
	return result;
}

int ustar_walk(int dir, ustar_visit *visit, void *owner, struct err *e)
{
	return walk_folder(&(struct walk){visit, owner, .e = e}, dir, "");
}

bool ustar_leaves_out(const char *path)
{
	static const char *const given[] = {
		"dev",
		"etc/airlock",
		"etc/hostname",
		"etc/hosts",
		"etc/resolv.conf",
		"proc",
		"run/airlock",
		"sys",
	};

	for (size_t i = 0; i < ARRAY_LEN(given); i++)
		if (strcmp(path, given[i]) == 0)
			return true;
	return false;
}
