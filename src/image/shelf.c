#include "image/shelf.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"

const char *shelf_form_name(const struct template_owner *owner,
			    char out[static FORM_NAME_SIZE])
{
	static const char *const kinds[] = {
		[OWNER_ONE] = "one",
		[OWNER_RANGE] = "range",
		[OWNER_SUBORDINATE] = "subordinate",
	};

	snprintf(out, FORM_NAME_SIZE, ROOT_FOLDER_PREFIX "-%s-%u-%u",
		 kinds[owner->kind], owner->uid, owner->gid);
	return out;
}

int shelf_hold(int dir, const char *path)
{
	AUTO(closep) int fd = openat(dir, path, DIR_OPEN);
	struct stat held, named;

	if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_SH)) < 0 ||
	    fstat(fd, &held) < 0 || fstatat(dir, path, &named, 0) < 0)
		return -1;
	/* It was taken away while we waited, and another is in its place. */
	if (held.st_ino != named.st_ino) {
		errno = ENOENT;
		return -1;
	}
	return TAKE_FD(fd);
}

int shelf_load(int dir, const char *path, const char *digest,
	       struct template **out, struct err *e)
{
	AUTO(template_freep) struct template *t = NEW(struct template);
	AUTO(buf_fini) struct buf text = buf_new(MANIFEST_TEXT_MAX);

	t->fd = shelf_hold(dir, path);
	if (t->fd < 0 && errno == ENOENT)
		return err_set(e, ERR_NOT_FOUND, "no template %s", digest);
	if (t->fd < 0)
		return err_sys(e, "open template %s", digest);
	if (file_read(t->fd, ROOT_MANIFEST, &text, e) < 0 ||
	    manifest_parse(buf_slice(&text), &t->arena, &t->manifest, e) < 0)
		return err_wrap(e, "template %s", digest);
	snprintf(t->digest, sizeof(t->digest), "%s", digest);
	t->env = (char *const *)t->manifest.env;
	t->workdir = t->manifest.workdir;
	*out = TAKE(t);
	return 0;
}

int shelf_open(int shelf, const char *digest, struct template **out,
	       struct err *e)
{
	AUTO(freep)
	char *path = xasprintf(SHELF_ROOTS "/%s", digest_hex(digest));

	return shelf_load(shelf, path, digest, out, e);
}

int shelf_of(const struct template *t, struct err *e)
{
	int shelf = openat(t->fd, "../..", DIR_OPEN);

	return shelf < 0 ? err_sys(e, "open " SHELF) : shelf;
}

/* The builder answers a failure with its struct err. */
int shelf_errand(const struct errand *errand, int shelf, int template,
		 struct err *e)
{
	const char *const argv[] = {"airlock-builder", ERRAND_ARGUMENT, NULL};
	struct child builder;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return err_sys(e, "make a socket pair");

	AUTO(closep) int ours = pair[0];
	AUTO(closep) int theirs = pair[1];
	const int fds[] = {theirs, SPAWN_NULL, STDERR_FILENO, shelf, template};

	if (fd_write_all(ours, slice_of(errand, sizeof(*errand)), e) < 0 ||
	    spawn(argv, fds, ARRAY_LEN(fds), &builder, e) < 0)
		return -1;

	int status = child_reap(&builder);
	if (status == 0)
		return 0;
	if (recv(ours, e, sizeof(*e), MSG_DONTWAIT) == sizeof(*e))
		return -1;
	return err_set(e, ERR_FAILED, "airlock-builder ended with status %d",
		       status);
}
