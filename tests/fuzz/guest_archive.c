/*
 * An archive of files, as a sandbox's root could have forged it. Nothing may
 * appear beside the root, and whatever is put back can be saved again.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "fuzz/fuzz.h"
#include "guest/services/archive.h"
#include "support/scratch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(scratch_remove) char *path = scratch_new();
	AUTO(closep) int outer = open(path, DIR_OPEN);
	AUTO(closep) int in = memfd_create("in", MFD_CLOEXEC);
	AUTO(closep) int out = memfd_create("out", MFD_CLOEXEC);
	struct err e;

	REQUIRE(mkdirat(outer, "root", 0700) == 0);
	AUTO(closep) int root = openat(outer, "root", DIR_OPEN);
	REQUIRE(fd_write_all(in, slice_of(data, size), &e) == 0);
	REQUIRE(lseek(in, 0, SEEK_SET) == 0);
	if (archive_restore(in, root, &e) == 0) {
		REQUIRE(fchmod(root, 0700) == 0);
		REQUIRE(archive_save(root, root, out, &e) == 0);
	}
	REQUIRE(dir_remove(outer, "root") == 0);

	AUTO(closedirp) DIR *beside = dir_list(outer, ".");
	REQUIRE(dir_next(beside) == NULL);
	return 0;
}
