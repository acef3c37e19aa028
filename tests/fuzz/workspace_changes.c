/*
 * An archive of a workspace's changes, as a guest could have forged it, applied
 * twice to a checkout. Its hooks, settings and hidden file must stay as they
 * are, and nothing may appear beside it.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "fuzz/fuzz.h"
#include "support/scratch.h"
#include "workspace/apply.h"

static const char *const folders[] = {"root", "root/.git", "root/.git/hooks",
				      "root/d"};
static const char *const guarded[] = {"root/.git/config", "root/.git/hooks/h",
				      "root/d/secret", "beside"};

static void make_checkout(int outer)
{
	struct err e;

	for (size_t i = 0; i < ARRAY_LEN(folders); i++)
		REQUIRE(mkdirat(outer, folders[i], 0700) == 0);
	for (size_t i = 0; i < ARRAY_LEN(guarded); i++)
		REQUIRE(file_write(outer, guarded[i], S("#"), 0600, &e) == 0);
	REQUIRE(file_write(outer, "root/.git/HEAD", S("ref: refs/heads/a"),
			   0600, &e) == 0);
	REQUIRE(file_write(outer, "root/d/f", S("old"), 0600, &e) == 0);
	REQUIRE(symlinkat("..", outer, "root/up") == 0);
}

static size_t count_entries(int outer, const char *path)
{
	AUTO(closedirp) DIR *list = dir_list(outer, path);
	size_t count = 0;

	while (dir_next(list) != NULL)
		count++;
	return count;
}

static void check_checkout(int outer)
{
	REQUIRE(fchmodat(outer, "root/d", 0700, 0) == 0);
	for (size_t i = 0; i < ARRAY_LEN(guarded); i++) {
		AUTO(buf_fini) struct buf text = buf_new(KIB);
		struct err e;

		REQUIRE(file_read(outer, guarded[i], &text, &e) == 0);
		REQUIRE(slice_eq(buf_slice(&text), S("#")));
	}
	REQUIRE(count_entries(outer, "root/.git/hooks") == 1);
	REQUIRE(count_entries(outer, ".") == 2);
}

static void apply_once(struct apply_order *order)
{
	AUTO(summary_fini) struct summary summary = summary_new();
	AUTO(closep) int held = memfd_create("held", MFD_CLOEXEC);
	struct entry n;
	struct err e;

	order->held = held;
	REQUIRE(lseek(order->changes, 0, SEEK_SET) == 0);
	REQUIRE(lseek(order->ledger, 0, SEEK_SET) == 0);
	if (apply(order, &summary, &e) < 0 || lseek(held, 0, SEEK_CUR) == 0)
		return;

	/* What is held back can be read again. */
	AUTO(stream_fini) struct stream in = stream_new(held, order->scratch);
	REQUIRE(lseek(held, 0, SEEK_SET) == 0);
	do
		REQUIRE(stream_next(&in, &n, &e) == 0);
	while (in.depth > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(scratch_remove) char *path = scratch_new();
	AUTO(closep) int outer = open(path, DIR_OPEN);
	AUTO(closep) int in = memfd_create("in", MFD_CLOEXEC);
	AUTO(closep) int scratch = memfd_create("scratch", MFD_CLOEXEC);
	AUTO(closep) int ledger = memfd_create("ledger", MFD_CLOEXEC);
	AUTO(arena_fini) struct arena arena = {0};
	struct workspace_terms terms = {.path = path};
	struct survey survey = {&terms, &arena};
	struct filter filter = {&survey};
	struct err e;

	make_checkout(outer);
	strings_add(&terms.globs, &arena, S("**/secret"));
	strings_add(&filter.masked, &arena, S("d/secret"));
	REQUIRE(fd_write_all(in, slice_of(data, size), &e) == 0);

	AUTO(closep) int root = openat(outer, "root", DIR_OPEN);
	struct apply_order order = {"0123456789abcdef",
				    size % 2 == 0 ? UINT64_MAX : 0,
				    &filter,
				    root,
				    in,
				    scratch,
				    ledger};
	apply_once(&order);
	apply_once(&order);
	check_checkout(outer);
	return 0;
}
