/*
 * Copying out of a sandbox, which chooses every name, type and link, and may
 * change them as we go. All is made by single names in folders that we hold
 * open, so nothing is written through a link.
 */
#include "client/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

struct place {
	int dir;
	const char *name;   /* in it */
	const char *remote; /* where it comes from */
	unsigned depth;
	bool follows; /* the user named it: it may be a link to a folder */
};

static int fetch_any(struct copy *c, const struct place *p, const json_t *entry,
		     struct err *e);

static bool is_plain_name(struct slice name)
{
	return name.len > 0 && !slice_has(name, '/') &&
	       !slice_eq(name, S(".")) && !slice_eq(name, S(".."));
}

/* ".." may only lead: after a name, perhaps a link, it could go anywhere. */
static bool stays_inside(struct slice target, unsigned depth)
{
	unsigned climbs_left = depth > 0 ? depth - 1 : 0;

	if (depth == 0 || target.len == 0 || target.ptr[0] == '/')
		return false;
	while (target.len > 0) {
		struct slice part = slice_cut(&target, '/');

		if (is_plain_name(part))
			climbs_left = 0;
		else if (slice_eq(part, S("..")) && climbs_left-- == 0)
			return false;
	}
	return true;
}

static mode_t mode_of(const struct copy *c, const json_t *entry)
{
	json_int_t mode = json_integer_value(json_object_get(entry, "mode"));

	return (mode_t)mode & ACCESSPERMS & ~c->umask;
}

static int fetch_content(struct copy *c, const char *remote, int fd,
			 struct err *e)
{
	AUTO(freep) char *target = copy_target(c, remote);

	c->files++;
	return api_call(c->api,
			&(struct api_request){"GET", target, .sink = &fd}, NULL,
			e);
}

/* Things are made under such a name, so that a failure costs no older file. */
static char *passing_name(void)
{
	unsigned long nonce = 0;

	REQUIRE(getentropy(&nonce, sizeof(nonce)) == 0);
	return xasprintf(".airlock-%lx", nonce);
}

static int put_in_place(const struct place *p, const char *passing, int result,
			struct err *e)
{
	if (result == 0 && renameat(p->dir, passing, p->dir, p->name) < 0)
		result = err_sys(e, "replace %s", p->name);
	if (result < 0)
		unlinkat(p->dir, passing, 0);
	return result;
}

static int fetch_file(struct copy *c, const struct place *p,
		      const json_t *entry, struct err *e)
{
	AUTO(freep) char *passing = passing_name();
	int fd =
		openat(p->dir, passing, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
		       mode_of(c, entry));

	if (fd < 0)
		return err_sys(e, "make %s", p->name);
	int result = fetch_content(c, p->remote, fd, e);
	if (close(fd) < 0 && result == 0)
		result = err_sys(e, "write %s", p->name);
	return put_in_place(p, passing, result, e);
}

static int fetch_link(struct copy *c, const struct place *p,
		      const json_t *entry, struct err *e)
{
	const char *target = text_of(entry, "symlink_target");
	AUTO(freep) char *passing = passing_name();

	if (!stays_inside(slice_str(target), p->depth))
		return copy_skip(c, p->remote,
				 "it is a link that leads out of the copy");
	if (symlinkat(target, p->dir, passing) < 0)
		return err_sys(e, "make the link %s", p->name);
	c->links++;
	return put_in_place(p, passing, 0, e);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static int fetch_folder(struct copy *c, const struct place *p,
			const json_t *entry, struct err *e)
{
	json_auto_t *listing = NULL;

	if (p->depth == COPY_DEPTH_MAX)
		return copy_skip(c, p->remote, "it is too deep");
	if (copy_ask(c, "list", p->remote, &listing, e) < 0)
		return -1;
	if (mkdirat(p->dir, p->name, mode_of(c, entry) | S_IRWXU) < 0 &&
	    errno != EEXIST)
		return err_sys(e, "make %s", p->name);
	AUTO(closep)
	int dir = openat(p->dir, p->name,
			 OPEN_FOLDER | (p->follows ? 0 : O_NOFOLLOW));
	if (dir < 0)
		return err_sys(e, "open the folder %s", p->name);
	c->folders++;

	const json_t *entries = json_object_get(listing, "entries");
	for (size_t i = 0; i < json_array_size(entries); i++) {
		const json_t *inner = json_array_get(entries, i);
		const char *name = text_of(inner, "name");
		AUTO(freep) char *remote = xasprintf("%s/%s", p->remote, name);

		if (!is_plain_name(slice_str(name)))
			copy_skip(c, remote, "that is no file's name");
		else if (fetch_any(c,
				   &(struct place){dir, name, remote,
						   p->depth + 1},
				   inner, e) < 0)
			return -1;
	}
	return 0;
}

static bool is_type(const json_t *entry, const char *type)
{
	return strcmp(text_of(entry, "file_type"), type) == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static int fetch_any(struct copy *c, const struct place *p, const json_t *entry,
		     struct err *e)
{
	if (is_type(entry, "directory"))
		return fetch_folder(c, p, entry, e);
	if (is_type(entry, "file"))
		return fetch_file(c, p, entry, e);
	if (is_type(entry, "symlink"))
		return fetch_link(c, p, entry, e);
	return copy_skip(c, p->remote, "it is no file, folder or link");
}

/* Such as /dev/null or a pipe, which must be written to and not replaced. */
static int fetch_into(struct copy *c, const char *remote, const char *to,
		      struct err *e)
{
	AUTO(closep) int fd = open(to, O_WRONLY | O_NOCTTY | O_CLOEXEC);

	return fd < 0 ? err_sys(e, "%s", to) : fetch_content(c, remote, fd, e);
}

int copy_out(struct copy *c, const char *from, const char *to, struct err *e)
{
	json_auto_t *found = NULL;
	struct stat st;
	bool exists = stat(to, &st) == 0;

	if (strcmp(to, "-") == 0)
		return fetch_content(c, from, STDOUT_FILENO, e);
	if (exists && !S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
		return fetch_into(c, from, to, e);
	if (copy_stat(c, from, &found, e) < 0)
		return -1;
	if (!exists && slice_ends(slice_str(to), S("/")) &&
	    !is_type(found, "directory"))
		return err_set(e, ERR_NOT_FOUND, "there is no folder %s", to);

	AUTO(freep)
	char *path = copy_destination(from, to, exists && S_ISDIR(st.st_mode));
	bool is_as_given = strcmp(path, to) == 0;
	AUTO(freep) char *above = xstrdup(path);
	AUTO(closep)
	int dir = open(dirname(above), O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0)
		return err_sys(e, "the folder of %s", path);
	return fetch_any(
		c, &(struct place){dir, basename(path), from, 0, is_as_given},
		found, e);
}
