#include "runtime/vm/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/program.h"
#include "runtime/vm/sparse.h"

/* For the file system's own tables, and for the certificates. */
#define SPARE_BYTES (2 * MIB)
#define SPARE_SHARE 30

/* No journal and no copies of the tables: a disk is saved only when frozen. */
#define FEATURES                                                               \
	"none,extent,flex_bg,sparse_super2,uninit_bg,filetype,dir_index,dir_nlink,ext_attr,extra_isize,large_file,huge_file"
/* One that is kept must survive its machine's sudden end. */
#define FEATURES_KEPT FEATURES ",has_journal"
static const char options[] =
	"lazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0,packed_meta_blocks=1";

uint64_t disk_size_for(uint64_t room_bytes)
{
	uint64_t room = MIN(room_bytes, DISK_ROOM_MOST);

	return roundup(room + room / SPARE_SHARE + SPARE_BYTES, MIB);
}

int disk_find_formatter(char path[static PATH_MAX], struct err *e)
{
	/* An ordinary user's PATH may lack it. */
	if (program_at("/sbin/mke2fs", path) || program_find("mke2fs", path))
		return 0;
	return err_set(e, ERR_NOT_FOUND,
		       "mke2fs is missing; install e2fsprogs");
}

/* Returns 0 or an errno. */
static int start_mke2fs(const char *path, const char *features, int disk,
			int output, pid_t *pid)
{
	const char *const argv[] = {
		"mke2fs", "-qF",    "-b4096", "-I256", "-i8192",	  "-m0",
		"-O",	  features, "-E",     options, "/proc/self/fd/0", NULL};
	/* The machine's own defaults have no say. */
	static const char *const env[] = {"MKE2FS_CONFIG=/dev/null", NULL};
	posix_spawn_file_actions_t plan;
	int result = EMFILE;

	REQUIRE(posix_spawn_file_actions_init(&plan) == 0);
	if (posix_spawn_file_actions_adddup2(&plan, disk, 0) == 0 &&
	    posix_spawn_file_actions_adddup2(&plan, output, 1) == 0 &&
	    posix_spawn_file_actions_adddup2(&plan, output, 2) == 0)
		result = posix_spawn(pid, path, &plan, NULL,
				     (char *const *)argv, (char *const *)env);
	posix_spawn_file_actions_destroy(&plan);
	return result;
}

static int format(int disk, const char *features, struct err *e)
{
	AUTO(buf_fini) struct buf said = buf_new(64 * KIB);
	char path[PATH_MAX];
	int ends[2], status = -1;
	pid_t pid = -1;

	if (disk_find_formatter(path, e) < 0)
		return -1;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_sys(e, "make a pipe");
	errno = start_mke2fs(path, features, disk, ends[1], &pid);
	closep(&ends[1]);
	int result = errno != 0 ? err_sys(e, "start %s", path)
				: fd_read_all(ends[0], &said, e);
	closep(&ends[0]);
	if (pid > 0)
		TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	if (result == 0 && status != 0)
		return err_set(e, ERR_FAILED, "mke2fs failed: %.*s",
			       SLICE_FMT(slice_trim(buf_slice(&said))));
	return result;
}

/* It is formatted in memory, or mke2fs would wait for the host's disk. */
static int make(int folder, uint64_t size_bytes, const char *features,
		struct err *e)
{
	AUTO(closep) int blank = memfd_create(DISK_FILE, MFD_CLOEXEC);
	AUTO(closep)
	int disk = openat(folder, DISK_FILE,
			  O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (blank < 0 || disk < 0 || ftruncate(blank, (off_t)size_bytes) < 0)
		return err_sys(e, "make the disk");
	if (format(blank, features, e) < 0)
		return err_wrap(e, "format the disk");
	if (sparse_copy(blank, disk, size_bytes) < 0)
		return err_sys(e, "write the disk");
	return TAKE_FD(disk);
}

int disk_make(int folder, uint64_t size_bytes, struct err *e)
{
	return make(folder, size_bytes, FEATURES, e);
}

int disk_keep(int folder, int kept, uint64_t *size_bytes, struct err *e)
{
	AUTO(closep) int disk = -1;
	struct stat st;

	if (linkat(kept, DISK_FILE, folder, DISK_FILE, 0) == 0) {
		disk = openat(folder, DISK_FILE,
			      O_RDWR | O_NOFOLLOW | O_CLOEXEC);
		if (disk < 0 || fstat(disk, &st) < 0)
			return err_sys(e, "open the kept disk");
		*size_bytes = (uint64_t)st.st_size;
		return TAKE_FD(disk);
	}
	if (errno != ENOENT)
		return err_sys(e, "take the kept disk");
	disk = make(folder, *size_bytes, FEATURES_KEPT, e);
	if (disk >= 0 && linkat(folder, DISK_FILE, kept, DISK_FILE, 0) < 0)
		return err_sys(e, "keep the disk");
	return TAKE_FD(disk);
}
