#include "guest/services/details.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "guest/services/call.h"

#define METADATA_PREFIX "user.e2b."
#define METADATA_MAX (16 * KIB) /* what would pass it is left out */
#define DATABASE_MAX (4 * MIB)
#define ID_DIGITS_MAX 10

/* passwd(5) or group(5), and the last name that was found in it. */
struct names {
	const char *path;
	bool known;
	uint32_t id;
	char name[LOGIN_NAME_MAX];
};

/* The id in decimal, if it has no name. */
static struct slice name_of(struct names *n, uint32_t id)
{
	AUTO(buf_fini) struct buf text = buf_new(DATABASE_MAX);
	char digits[ID_DIGITS_MAX + 1];
	struct err e;

	if (n->known && n->id == id)
		return slice_str(n->name);
	n->known = true;
	n->id = id;
	snprintf(digits, sizeof(digits), "%u", id);
	if (file_read(AT_FDCWD, n->path, &text, &e) < 0)
		buf_clear(&text);
	for (struct slice rest = buf_slice(&text); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');
		struct slice name = slice_cut(&line, ':');

		slice_cut(&line, ':');
		if (slice_eq(slice_cut(&line, ':'), slice_str(digits)) &&
		    slice_to_str(name, n->name, sizeof(n->name)))
			return slice_str(n->name);
	}
	memcpy(n->name, digits, sizeof(digits));
	return slice_str(n->name);
}

/* The next of a list of attributes that is metadata, or NULL. */
static const char *next_name(struct slice *list)
{
	while (list->len > 0) {
		struct slice name = slice_cut(list, '\0');

		if (slice_starts(name, S(METADATA_PREFIX)))
			return (const char *)name.ptr;
	}
	return NULL;
}

static void put_metadata(struct buf *out, const char *path)
{
	char names[XATTR_LIST_MAX], value[METADATA_MAX];
	ssize_t len = listxattr(path, names, sizeof(names));
	struct slice list = slice_of(names, (size_t)MAX(len, 0));

	for (const char *name; (name = next_name(&list)) != NULL;) {
		len = getxattr(path, name, value, sizeof(value));
		if (len < 0 ||
		    buf_len(out) + strlen(name) + (size_t)len > METADATA_MAX)
			continue;
		buf_str8(out, slice_str(name + strlen(METADATA_PREFIX)));
		buf_str16(out, slice_of(value, (size_t)len));
	}
}

int details_set_metadata(int fd, char *const *pairs, struct err *e)
{
	char names[XATTR_LIST_MAX], name[XATTR_NAME_MAX + 1];
	ssize_t len = flistxattr(fd, names, sizeof(names));
	struct slice list = slice_of(names, (size_t)MAX(len, 0));

	for (const char *old; (old = next_name(&list)) != NULL;)
		if (fremovexattr(fd, old) < 0)
			return err_sys(e, "remove the older metadata");
	for (; *pairs != NULL; pairs++) {
		struct slice value = slice_str(*pairs);
		struct slice key = slice_cut(&value, '=');

		snprintf(name, sizeof(name), METADATA_PREFIX "%.*s",
			 SLICE_FMT(key));
		if (fsetxattr(fd, name, value.ptr, value.len, 0) < 0)
			return err_sys(e, "keep metadata on this file system");
	}
	return 0;
}

struct file_entry entry_of(const char *path, struct slice link_target,
			   const struct stat *st)
{
	return (struct file_entry){
		.path = slice_head(slice_str(path), PATH_MAX),
		.link_target = link_target,
		.mode = st->st_mode,
		.uid = st->st_uid,
		.gid = st->st_gid,
		.links = (uint32_t)st->st_nlink,
		.size = (uint64_t)st->st_size,
		.modified_ms = (uint64_t)MAX(st->st_mtim.tv_sec, 0) * 1000 +
			       (uint64_t)st->st_mtim.tv_nsec / 1000000,
	};
}

void details_put(struct buf *out, const char *path, const struct stat *st)
{
	static struct names users = {"/etc/passwd"}, groups = {"/etc/group"};
	uint8_t room[METADATA_MAX];
	struct buf metadata = buf_over(room, sizeof(room));
	char real[PATH_MAX];
	const char *target = NULL;
	struct stat end = *st;

	/* One that leads nowhere is its own target. */
	if (S_ISLNK(st->st_mode)) {
		target = realpath(path, real) != NULL ? real : path;
		if (stat(path, &end) < 0)
			end.st_mode = 0;
	}
	put_metadata(&metadata, path);

	struct file_details details = {
		entry_of(path, slice_head(slice_str(target), PATH_MAX), st),
		end.st_mode,
		name_of(&users, st->st_uid),
		name_of(&groups, st->st_gid),
		buf_slice(&metadata),
	};
	file_details_put(out, &details);
}

void details_say(const char *path, const struct stat *st)
{
	uint8_t room[RECORD_BODY_MAX];
	struct buf body = buf_over(room, sizeof(room));

	details_put(&body, path, st);
	call_say(RECORD_DETAILS, buf_slice(&body));
}

int details_find_and_say(const char *path, struct err *e)
{
	struct stat st;

	if (lstat(path, &st) < 0)
		return err_sys(e, "%s", path);
	details_say(path, &st);
	return 0;
}
