#include "guest/services/archive.h"

#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "guest/service.h"
#include "guest/services/path.h"

void archive_learn_trust(struct archive_trust *t, int root)
{
	static const char *const files[TRUST_FILES] = {TRUST_CA, TRUST_BUNDLE,
						       TRUST_KEYSTORE};

	for (size_t i = 0; !t->none && i < TRUST_FILES; i++)
		if (fstatat(root, files[i] + 1, &t->files[i],
			    AT_SYMLINK_NOFOLLOW) < 0)
			t->files[i] = (struct stat){0};
}

bool archive_passes_over(const struct archive_trust *t, int dir,
			 const char *name, const char *path)
{
	static const char *const given[] = {"/dev", TRUST_FOLDER, "/proc",
					    "/run/airlock", "/sys"};
	struct statx st;

	for (size_t i = 0; !t->none && i < ARRAY_LEN(given); i++)
		if (strcmp(path, given[i]) == 0)
			return true;
	if (statx(dir, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
		  STATX_TYPE | STATX_INO, &st) < 0)
		return false;
	for (size_t i = 0; S_ISREG(st.stx_mode) && i < TRUST_FILES; i++)
		if (st.stx_ino == t->files[i].st_ino &&
		    makedev(st.stx_dev_major, st.stx_dev_minor) ==
			    t->files[i].st_dev)
			return true;
	return st.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

static int status_of(int result, const struct err *e)
{
	if (result < 0)
		dprintf(STDERR_FILENO, "%s\n", e->text);
	return result < 0;
}

static int save_folder(const char *path, struct err *e)
{
	AUTO(closep) int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return folder < 0 ? err_sys(e, "%s", path)
			  : archive_save_folder(folder, STDOUT_FILENO, e);
}

static int restore_folder(const char *path, struct err *e)
{
	if (path_make_folders(path, e) < 0)
		return -1;

	AUTO(closep) int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return folder < 0 ? err_sys(e, "%s", path)
			  : archive_restore_folder(STDIN_FILENO, folder, e);
}

int save_main(char *const argv[])
{
	bool has_upper = fcntl(SERVICE_UPPER_FD, F_GETFD) >= 0;
	AUTO(closep) int root = open("/", O_PATH | O_CLOEXEC);
	struct err e;

	if (argv[1] != NULL)
		return status_of(save_folder(argv[1], &e), &e);
	return status_of(archive_save(has_upper ? SERVICE_UPPER_FD : root, root,
				      STDOUT_FILENO, &e),
			 &e);
}

int restore_main(char *const argv[])
{
	AUTO(closep) int root = open("/", O_PATH | O_CLOEXEC);
	struct err e;

	if (argv[1] != NULL)
		return status_of(restore_folder(argv[1], &e), &e);
	return status_of(archive_restore(STDIN_FILENO, root, &e), &e);
}
