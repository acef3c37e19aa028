#include "builder/entry.h"

#include <sys/stat.h>

#define FIXED_LEN 35

/* What debootstrap and its like put into /dev. */
static const struct {
	const char *path;
	uint32_t major, minor;
} usual_devices[] = {
	{"dev/null", 1, 3},    {"dev/zero", 1, 5},    {"dev/full", 1, 7},
	{"dev/random", 1, 8},  {"dev/urandom", 1, 9}, {"dev/tty", 5, 0},
	{"dev/console", 5, 1}, {"dev/ptmx", 5, 2},
};

void entry_write(struct buf *out, const struct tar_entry *entry)
{
	REQUIRE(entry->path.len < PATH_MAX && entry->link.len < PATH_MAX);
	buf_be16(out,
		 (uint16_t)(FIXED_LEN + entry->path.len + entry->link.len));
	buf_u8(out, (uint8_t)entry->kind);
	buf_be16(out, entry->mode);
	buf_be32(out, entry->uid);
	buf_be32(out, entry->gid);
	buf_be32(out, entry->mtime);
	buf_be32(out, entry->major);
	buf_be32(out, entry->minor);
	buf_be64(out, entry->size);
	buf_str16(out, entry->path);
	buf_str16(out, entry->link);
}

static bool is_path(struct slice s)
{
	return s.len < PATH_MAX && !slice_has(s, '\0');
}

bool entry_parse(struct slice encoded, struct tar_entry *out)
{
	struct reader r = rd_new(encoded);
	uint8_t kind = rd_u8(&r);

	out->kind = MIN(kind, ENTRY_OTHER);
	out->mode = rd_be16(&r) & ALLPERMS;
	out->uid = rd_be32(&r);
	out->gid = rd_be32(&r);
	out->mtime = rd_be32(&r);
	out->major = rd_be32(&r);
	out->minor = rd_be32(&r);
	out->size = rd_be64(&r);
	out->path = rd_str16(&r);
	out->link = rd_str16(&r);
	return rd_done(&r) && is_path(out->path) && is_path(out->link) &&
	       (out->kind == ENTRY_FILE || out->size == 0);
}

struct slice path_next(struct slice *rest)
{
	while (rest->len > 0) {
		struct slice part = slice_cut(rest, '/');

		if (part.len > 0 && !slice_eq(part, S(".")))
			return part;
	}
	return S("");
}

struct slice path_last(struct slice *path)
{
	struct slice rest = *path, last = S("");

	for (struct slice part; (part = path_next(&rest)).len > 0;)
		last = part;
	path->len = last.len > 0 ? (size_t)(last.ptr - path->ptr) : 0;
	return last;
}

bool path_same(struct slice a, struct slice b)
{
	while (a.len > 0 || b.len > 0)
		if (!slice_eq(path_next(&a), path_next(&b)))
			return false;
	return true;
}

/* What is wrong with the name of an entry, or NULL. */
static const char *fault_of(struct slice path)
{
	if (slice_starts(path, S("/")))
		return "is an absolute path";
	for (struct slice part; (part = path_next(&path)).len > 0;) {
		if (slice_eq(part, S("..")))
			return "has \"..\" in it";
		if (part.len > NAME_MAX)
			return "has too long a part";
	}
	return NULL;
}

static bool climbs_out(struct slice path, struct slice target)
{
	long depth = 0;

	path_last(&path);
	while (!slice_starts(target, S("/")) && path_next(&path).len > 0)
		depth++;
	for (struct slice part; depth >= 0 && (part = path_next(&target)).len;)
		depth += slice_eq(part, S("..")) ? -1 : 1;
	return depth < 0;
}

static bool is_usual_device(const struct tar_entry *entry)
{
	for (size_t i = 0; i < ARRAY_LEN(usual_devices); i++)
		if (entry->kind == ENTRY_CHARACTER_DEVICE &&
		    entry->major == usual_devices[i].major &&
		    entry->minor == usual_devices[i].minor &&
		    path_same(entry->path, slice_str(usual_devices[i].path)))
			return true;
	return false;
}

static const char *fault_of_link(const struct tar_entry *entry)
{
	if (entry->kind != ENTRY_HARDLINK && entry->kind != ENTRY_SYMLINK)
		return NULL;
	if (entry->link.len == 0)
		return "is empty";
	if (entry->kind == ENTRY_HARDLINK)
		return fault_of(entry->link);
	return climbs_out(entry->path, entry->link) ? "leaves the template"
						    : NULL;
}

int entry_check(const struct tar_entry *entry, struct err *e)
{
	const char *fault = fault_of(entry->path);

	if (fault != NULL)
		return err_set(e, ERR_INVALID, "the entry \"%.*s\" %s",
			       SLICE_FMT(slice_head(entry->path, 300)), fault);
	fault = fault_of_link(entry);
	if (fault != NULL)
		return err_set(e, ERR_INVALID,
			       "\"%.*s\" is a link to \"%.*s\", which %s",
			       SLICE_FMT(slice_head(entry->path, 300)),
			       SLICE_FMT(slice_head(entry->link, 300)), fault);
	if (is_usual_device(entry))
		return 0;
	if (entry->kind < ENTRY_FILE || entry->kind > ENTRY_FIFO)
		return err_set(
			e, ERR_INVALID,
			"\"%.*s\" is a device or other special file, which no template may hold",
			SLICE_FMT(slice_head(entry->path, 300)));
	return 1;
}
