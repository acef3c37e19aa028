#include "sandbox/kept.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "runtime/subids.h"
#include "sandbox/resident.h"

#define RECORD "record"
#define DRAFT "draft"
#define FORMAT "airlock kept 1"

static bool is_well_spelt(struct slice name)
{
	for (size_t i = 0; i < name.len; i++)
		if (!ascii_is_alnum(name.ptr[i]) &&
		    (i == 0 || !slice_has(S("._-"), name.ptr[i])))
			return false;
	return name.len > 0 && name.len <= KEPT_NAME_MAX;
}

int kept_check_name(const char *name, struct err *e)
{
	if (!is_well_spelt(slice_str(name)))
		return err_set(
			e, ERR_INVALID,
			"a name is a letter or a digit, then up to %d of those, \".\", \"_\" and \"-\"",
			KEPT_NAME_MAX - 1);
	if (folder_is_reserved(name))
		return err_set(e, ERR_INVALID,
			       "\"%s\" already stands for a sandbox", name);
	return 0;
}

int kept_open(struct kept *k, bool make, struct err *e)
{
	if (kept_check_name(k->name, e) < 0)
		return -1;
	AUTO(closep) int shelf = home_subfolder(k->home->fd, KEPT_SHELF, e);
	if (shelf < 0)
		return -1;
	k->is_new = make && mkdirat(shelf, k->name, 0700) == 0;
	if (make && !k->is_new && errno != EEXIST)
		return err_sys(e, "make a folder for sandbox %s", k->name);
	k->fd = openat(shelf, k->name, DIR_OPEN);
	if (k->fd < 0 && errno == ENOENT)
		return err_set(
			e, ERR_NOT_FOUND,
			"no sandbox is kept as \"%s\"; see `airlock kept list`",
			k->name);
	return k->fd < 0 ? err_sys(e, "sandbox %s", k->name) : 0;
}

void kept_close(struct kept *k)
{
	closep(&k->fd);
}

bool kept_lock(const struct kept *k)
{
	AUTO(freep) char *path = xasprintf(KEPT_SHELF "/%s", k->name);
	struct stat held, named;

	return flock(k->fd, LOCK_EX | LOCK_NB) == 0 &&
	       fstat(k->fd, &held) == 0 &&
	       fstatat(k->home->fd, path, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
	       held.st_ino == named.st_ino;
}

static bool get_text(struct reader *in, char *out, size_t size)
{
	return slice_to_str(rd_str16(in), out, size);
}

int kept_parse(struct slice bytes, struct kept_record *out, struct err *e)
{
	struct reader in = rd_new(bytes);

	if (!slice_eq(rd_str8(&in), S(FORMAT)) ||
	    !get_text(&in, out->runtime, sizeof(out->runtime)) ||
	    !get_text(&in, out->template, sizeof(out->template)) ||
	    !get_text(&in, out->digest, sizeof(out->digest)) || !rd_done(&in))
		return err_set(
			e, ERR_INVALID,
			"its record is damaged, or from a later version of airlock");
	return 0;
}

int kept_read(const struct kept *k, struct kept_record *out, struct err *e)
{
	AUTO(buf_fini) struct buf bytes = buf_new(KEPT_RECORD_MAX);

	if (file_read(k->fd, RECORD, &bytes, e) < 0 ||
	    kept_parse(buf_slice(&bytes), out, e) < 0)
		return err_wrap(e, "sandbox %s", k->name);
	return 0;
}

static char *pin_of(const struct kept *k)
{
	return xasprintf("kept-%s", k->name);
}

int kept_write(const struct kept *k, const struct kept_record *r, struct err *e)
{
	AUTO(buf_fini) struct buf bytes = buf_new(KEPT_RECORD_MAX);
	AUTO(freep) char *pin = pin_of(k);

	if (r->digest[0] != '\0' &&
	    template_pin(k->home, NULL, r->digest, pin, e) < 0)
		return -1;
	buf_str8(&bytes, S(FORMAT));
	buf_str16(&bytes, slice_str(r->runtime));
	buf_str16(&bytes, slice_str(r->template));
	buf_str16(&bytes, slice_str(r->digest));
	REQUIRE(!bytes.bad);

	unlinkat(k->fd, DRAFT, 0);
	AUTO(closep)
	int fd = openat(k->fd, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			0600);
	if (fd >= 0 && fd_write_all(fd, buf_slice(&bytes), e) < 0)
		return err_wrap(e, "record sandbox %s", k->name);
	if (fd < 0 || fsync(fd) < 0 ||
	    renameat(k->fd, DRAFT, k->fd, RECORD) < 0)
		return err_sys(e, "record sandbox %s", k->name);
	return 0;
}

int kept_note_run(const struct kept *k, const char *id, struct err *e)
{
	unlinkat(k->fd, DRAFT, 0);
	if (symlinkat(id, k->fd, DRAFT) < 0 ||
	    renameat(k->fd, DRAFT, k->fd, KEPT_LAST) < 0)
		return err_sys(e, "record the run of sandbox %s", k->name);
	return 0;
}

void kept_settle(const struct kept *k)
{
	char id[SANDBOX_ID_LEN + 1] = "";

	if (readlinkat(k->fd, KEPT_LAST, id, SANDBOX_ID_LEN) > 0)
		resident_sweep(k->home->fd, id);
}

/* It leaves its name first, so that no run finds half of it. */
int kept_remove(const struct kept *k, struct err *e)
{
	AUTO(closep) int shelf = home_subfolder(k->home->fd, KEPT_SHELF, e);
	AUTO(freep) char *doomed = xasprintf(".%s", k->name);
	AUTO(freep) char *pin = pin_of(k);

	kept_settle(k);
	if (shelf < 0 || subids_remove(shelf, doomed, e) < 0 ||
	    template_unpin(k->home, NULL, pin, e) < 0)
		return -1;
	if (renameat(shelf, k->name, shelf, doomed) < 0)
		return err_sys(e, "remove sandbox %s", k->name);
	return subids_remove(shelf, doomed, e);
}
