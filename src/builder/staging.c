#include "builder/staging.h"

#include <errno.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/text.h"
#include "image/shelf.h"
#include "runtime/subids.h"

#define TRIES 8

int staging_claim(int dir, const char *name)
{
	AUTO(closep) int fd = openat(dir, name, DIR_OPEN);
	struct stat held, named;

	if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ||
	    fstat(fd, &held) < 0 || fstatat(dir, name, &named, 0) < 0 ||
	    held.st_ino != named.st_ino)
		return -1;
	return TAKE_FD(fd);
}

static void clear(int area, const char *name)
{
	struct err e;

	if (subids_remove(area, name, &e) < 0)
		log_say("in " SHELF "/" SHELF_STAGING ": %s", e.text);
}

static void sweep(int area)
{
	AUTO(closedirp) DIR *list = dir_list(area, ".");

	for (const char *name; (name = dir_next(list)) != NULL;) {
		AUTO(closep) int abandoned = staging_claim(area, name);

		if (abandoned >= 0)
			clear(area, name);
	}
}

static int make_folder(struct staging *s)
{
	uint8_t bytes[sizeof(s->name) / 2];
	struct buf name = buf_over(s->name, sizeof(s->name));

	if (getentropy(bytes, sizeof(bytes)) < 0)
		return -1;
	text_hex(&name, slice_of(bytes, sizeof(bytes)));
	buf_u8(&name, '\0');
	if (mkdirat(s->area, s->name, 0700) < 0)
		return -1;
	return shelf_hold(s->area, s->name);
}

int staging_begin(int shelf, struct staging *out, struct err *e)
{
	*out = (struct staging)STAGING_NONE;
	out->area = home_subfolder(shelf, SHELF_STAGING, e);
	if (out->area < 0)
		return -1;
	sweep(out->area);
	/* Another's sweep may take the folder before we hold it. */
	for (int i = 0; i < TRIES && out->fd < 0; i++)
		out->fd = make_folder(out);
	return out->fd < 0 ? err_sys(e, "make a staging folder") : 0;
}

void staging_end(struct staging *s)
{
	if (s->fd >= 0)
		clear(s->area, s->name);
	closep(&s->fd);
	closep(&s->area);
}
