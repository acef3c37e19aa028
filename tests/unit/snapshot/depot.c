#include <errno.h>

#include "base/text.h"
#include "snapshot/manifest.h"
#include "snapshot/verbs.h"
#include "unit/snapshot/captures.h"

#define CHUNKS "home/snapshots/t/chunks"
#define MANIFESTS "home/snapshots/t/manifests"
#define PARTS "home/snapshots/t/parts"

/* `other` stands for another process, which acts in the midst of our calls. */
static struct depot depot, other;
static int capture;
static struct snapshot_info info;
static struct snapshot_collected collected;

static const struct blob_ops *real;
static struct blob_ops hooked;
static struct {
	void (*before_manifest)(void);
	void (*before_chunk_read)(void);
	void (*before_chunk_hold)(void);
	int puts_until_full;
} hooks;

static void run_once(void (**hook)(void))
{
	if (*hook != NULL)
		TAKE (*hook)();
}

static int hooked_put(struct blobs *b, enum blob_area area, const char *name,
		      struct slice content, struct err *why)
{
	if (--hooks.puts_until_full == 0) {
		errno = ENOSPC;
		return err_sys(why, "write");
	}
	if (area == BLOB_MANIFESTS)
		run_once(&hooks.before_manifest);
	return real->put(b, area, name, content, why);
}

static int hooked_get(struct blobs *b, enum blob_area area, const char *name,
		      size_t most, struct buf *out, struct err *why)
{
	if (area == BLOB_CHUNKS)
		run_once(&hooks.before_chunk_read);
	return real->get(b, area, name, most, out, why);
}

static int hooked_hold(struct blobs *b, enum blob_area area, const char *name,
		       enum blob_hold how, struct err *why)
{
	if (area == BLOB_CHUNKS)
		run_once(&hooks.before_chunk_hold);
	return real->hold(b, area, name, how, why);
}

static void open_as(struct depot *d, const char *tenant, struct slice key)
{
	depot_fini(d);
	assert_ok(depot_open(d, "home", tenant, &e));
	assert_ok(depot_unlock(d, key, &e));
}

static int set_up(void **state)
{
	if (enter_scratch(state) != 0)
		return -1;
	open_as(&depot, "t", S("key"));
	open_as(&other, "t", S("key"));
	real = depot.blobs->ops;
	hooked = *real;
	hooked.put = hooked_put;
	hooked.get = hooked_get;
	hooked.hold = hooked_hold;
	depot.blobs->ops = &hooked;
	memset(&hooks, 0, sizeof(hooks));
	capture = empty_folder("capture");
	return 0;
}

static int tear_down(void **state)
{
	depot_fini(&depot);
	depot_fini(&other);
	closep(&capture);
	return leave_scratch(state);
}

#define depot_test(name)                                                       \
	cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static uint64_t save(const char *id, const char *parent)
{
	assert_ok(depot_save(&depot, id, parent, capture, &info, &e));
	return info.stored_bytes;
}

static int load(struct depot *d, const char *id)
{
	AUTO(closep) int out = empty_folder("out");

	if (depot_load(d, id, NULL, out, &info, &e) < 0) {
		assert_int_equal(count_files(out, "."), 0);
		return -1;
	}
	assert_same_files(capture, out);
	return 0;
}

static void discard(const char *id, bool thorough)
{
	assert_ok(depot_remove(&other, id, &e));
	assert_ok(depot_collect(&other, thorough, &collected, &e));
}

static const char *some_chunk(void)
{
	static char path[PATH_MAX];
	AUTO(closedirp) DIR *list = dir_list(AT_FDCWD, CHUNKS);

	snprintf(path, sizeof(path), CHUNKS "/%s", dir_next(list));
	return path;
}

static void flip(const char *path, size_t offset)
{
	AUTO(buf_fini) struct buf bytes = buf_new(8 * MIB);

	assert_ok(file_read(AT_FDCWD, path, &bytes, &e));
	bytes.mem[offset] ^= 2;
	put_file(AT_FDCWD, path, buf_slice(&bytes));
}

TEST(files_of_every_awkward_size_come_back)
{
	static const size_t sizes[] = {0,	 1,	    PAGE - 1,
				       PAGE + 1, PIECE_MAX, MIB + 1};

	save("empty", NULL);
	assert_ok(load(&depot, "empty"));
	for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
		AUTO(freep) char *id = xasprintf("s%zu", i);

		scribble(capture, "disk", 0, sizes[i], i);
		scribble(capture, "files", 0, sizes[i], i + 100);
		scribble(capture, "gappy", 3 * sizes[i], sizes[i], i);
		save(id, "s3");
		assert_ok(load(&depot, id));
	}
}

TEST(holes_zeroes_and_repeats_cost_nothing)
{
	AUTO(freep) uint8_t *zeroes = xcalloc(MIB, 1);
	struct stat st;

	write_at(capture, "memory", 0, slice_of(zeroes, MIB));
	for (size_t i = 0; i < 100; i++)
		scribble(capture, "memory", 2 * MIB + i * PAGE, PAGE, 1);
	assert_int_equal(truncate("capture/memory", 16 * MIB), 0);
	assert_in_range(save("a", NULL), PAGE, 2 * PAGE);
	assert_int_equal(info.size_bytes, 100 * PAGE);
	assert_ok(load(&depot, "a"));
	assert_int_equal(stat("out/memory", &st), 0);
	assert_in_range(st.st_blocks * 512, 0, 110 * PAGE);
	assert_int_equal(st.st_mode & ACCESSPERMS, 0600);
}

TEST(ten_mib_of_scattered_change_stores_little_more_each_time)
{
	const size_t pages = 64 * MIB / PAGE, changed = 10 * MIB / PAGE;
	const char *ids[] = {"a", "b", "c"};

	scribble(capture, "memory", 0, pages * PAGE, 1);
	scribble(capture, "disk", 0, 4 * MIB, 2);
	save(ids[0], NULL);
	assert_in_range(count_files(AT_FDCWD, CHUNKS), 1, 20);
	for (size_t round = 1; round < ARRAY_LEN(ids); round++) {
		AUTO(freep) uint8_t *data = noise(10 * MIB, round + 2);

		/* What is written to the disk is in the page cache too. */
		write_at(capture, "disk", round * MIB,
			 slice_of(data, 10 * MIB));
		for (size_t i = 0; i < changed; i++)
			write_at(capture, "memory",
				 (round * changed + i) * 7919 % pages * PAGE,
				 slice_of(data + i * PAGE, PAGE));
		assert_in_range(save(ids[round], ids[round - 1]), 10 * MIB,
				11 * MIB);
	}
	assert_ok(load(&depot, "c"));
}

TEST(an_archive_that_shifts_is_still_shared)
{
	scribble(capture, "files", 0, 3 * MIB, 1);
	save("a", NULL);
	scribble(capture, "files", 777, 3 * MIB, 1);
	assert_in_range(save("b", "a"), 1, 64 * KIB);
	assert_ok(load(&depot, "b"));
}

TEST(equal_chunks_are_stored_once_and_a_whole_id_is_left_alone)
{
	scribble(capture, "disk", 0, MIB, 1);
	uint64_t stored = save("a", NULL);
	assert_in_range(save("b", "gone"), 1, KIB);

	AUTO(closep) int nothing = empty_folder("nothing");
	assert_ok(depot_save(&depot, "a", NULL, nothing, &info, &e));
	assert_int_equal(info.stored_bytes, stored);
	assert_int_equal(info.size_bytes, MIB);
	assert_ok(load(&depot, "a"));
}

TEST(a_chunk_that_is_mostly_out_of_use_is_left_behind)
{
	scribble(capture, "disk", 0, MIB, 1);
	save("a", NULL);
	assert_int_equal(truncate("capture/disk", PAGE), 0);
	save("b", "a");
	assert_in_range(save("c", "b"), PAGE, 2 * PAGE);
	assert_ok(load(&depot, "c"));
}

TEST(a_file_can_be_left_out)
{
	AUTO(closep) int out = empty_folder("out");

	scribble(capture, "disk", 0, 2 * PAGE, 1);
	scribble(capture, "memory", 0, 4 * PAGE, 1);
	save("a", NULL);
	assert_ok(depot_load(&depot, "a", "memory", out, &info, &e));
	assert_int_equal(unlink("capture/memory"), 0);
	assert_same_files(capture, out);
}

TEST(damage_is_named_and_does_not_pass_to_a_child)
{
	scribble(capture, "disk", 0, MIB, 1);
	save("a", NULL);
	for (size_t offset = 0; offset < 32; offset++) {
		flip(some_chunk(), offset);
		assert_fails(load(&depot, "a"), ERR_INVALID,
			     offset == 8 ? "is of format 3" : "is damaged");
		flip(some_chunk(), offset);
	}
	flip(some_chunk(), MIB / 2);
	assert_fails(load(&depot, "a"), ERR_INVALID, "is damaged");
	save("b", "a");
	assert_ok(load(&depot, "b"));

	assert_int_equal(unlink(some_chunk()), 0);
	assert_fails(load(&depot, "b"), ERR_INVALID, "is missing");
	save("c", "b");
	assert_ok(load(&depot, "c"));
}

TEST(a_blob_opens_only_under_its_own_name_tenant_and_key)
{
	write_at(capture, "record", 0, S("plain words"));
	save("a", NULL);
	assert_int_equal(link(MANIFESTS "/a", MANIFESTS "/b"), 0);
	assert_fails(load(&depot, "b"), ERR_INVALID, "manifest b is damaged");

	open_as(&other, "t", S("another key"));
	assert_fails(load(&other, "a"), ERR_INVALID, "another key");
	open_as(&other, "u", S("key"));
	assert_fails(load(&other, "a"), ERR_NOT_FOUND, "no such snapshot");
	assert_int_equal(link(MANIFESTS "/a", "home/snapshots/u/manifests/a"),
			 0);
	assert_fails(load(&other, "a"), ERR_INVALID, "manifest a is damaged");

	AUTO(buf_fini) struct buf stored = buf_new(KIB);
	assert_ok(file_read(AT_FDCWD, some_chunk(), &stored, &e));
	assert_false(slice_holds(buf_slice(&stored), S("plain")));
}

TEST(bad_names_and_odd_files_are_refused)
{
	static const char *const ids[] = {"", "../lock", "a/b", ".", "a b"};

	for (size_t i = 0; i < ARRAY_LEN(ids); i++) {
		assert_fails(
			depot_save(&depot, ids[i], NULL, capture, &info, &e),
			ERR_INVALID, "id is");
		assert_fails(depot_remove(&depot, ids[i], &e), ERR_INVALID,
			     "id is");
		assert_fails(load(&depot, ids[i]), ERR_INVALID, "id is");
	}
	put_file(AT_FDCWD, "outside", S("not the sandbox's"));
	assert_int_equal(symlink("../outside", "capture/disk"), 0);
	assert_fails(depot_save(&depot, "a", NULL, capture, &info, &e),
		     ERR_FAILED, "disk: open");
	assert_int_equal(unlink("capture/disk") | mkfifo("capture/disk", 0600),
			 0);
	assert_fails(depot_save(&depot, "a", NULL, capture, &info, &e),
		     ERR_FAILED, "not a regular file");
}

TEST(a_full_disk_at_any_write_leaves_only_the_last_good_state)
{
	scribble(capture, "disk", 0, PAGE, 1);
	save("good", NULL);
	scribble(capture, "memory", 0, 5 * MIB, 2);
	for (int puts = 1; puts <= 3; puts++) {
		hooks.puts_until_full = puts;
		assert_fails(
			depot_save(&depot, "b", "good", capture, &info, &e),
			ERR_LIMIT, "the disk is full");
		assert_fails(depot_stat(&depot, "b", &info, &e), ERR_NOT_FOUND,
			     "b");
		assert_int_equal(count_files(AT_FDCWD, CHUNKS), 1);
	}
	assert_int_equal(unlink("capture/memory"), 0);
	assert_ok(load(&depot, "good"));
}

TEST(collection_leaves_only_what_is_used)
{
	scribble(capture, "disk", 0, MIB, 1);
	save("a", NULL);
	scribble(capture, "disk", 0, 10 * PAGE, 2);
	save("b", "a");
	discard("a", false);
	assert_int_equal(collected.freed_bytes, 0);
	discard("a", true);
	assert_in_range(collected.freed_bytes, 10 * PAGE, 11 * PAGE);
	assert_ok(load(&depot, "b"));

	scribble(capture, "disk", 0, 200 * PAGE, 3);
	save("c", "b");
	discard("b", false);
	assert_in_range(collected.freed_bytes, 200 * PAGE, 202 * PAGE);
	assert_ok(load(&depot, "c"));

	/* This has the address of the trimmed chunk, and needs all of it. */
	scribble(capture, "disk", 0, MIB, 1);
	save("d", NULL);
	assert_ok(load(&depot, "d"));
	discard("c", false);
	discard("d", false);
	assert_int_equal(count_files(AT_FDCWD, CHUNKS), 0);
}

static void backdate(const char *path)
{
	const struct timespec times[] = {{.tv_sec = 1000}, {.tv_sec = 1000}};

	assert_return_code(utimensat(AT_FDCWD, path, times, 0), 0);
}

TEST(a_damaged_manifest_spares_only_what_it_may_have_used)
{
	char whole[PATH_MAX];

	/* "b" has one chunk that is whole, and one that has been trimmed. */
	scribble(capture, "disk", 0, PAGE, 1);
	save("first", NULL);
	snprintf(whole, sizeof(whole), "%s", some_chunk());
	scribble(capture, "disk", PAGE, 2 * PAGE, 2);
	save("a", "first");
	assert_return_code(truncate("capture/disk", 2 * PAGE), 0);
	save("b", "a");
	discard("first", false);
	discard("a", true);
	flip(MANIFESTS "/b", 20);
	backdate(MANIFESTS "/b");
	backdate(whole);

	scribble(capture, "memory", 0, MIB, 3);
	save("later", NULL);
	assert_true(count_files(AT_FDCWD, CHUNKS) > 2);
	assert_ok(depot_remove(&depot, "later", &e));
	assert_fails(depot_collect(&depot, true, &collected, &e), ERR_INVALID,
		     "manifest b is damaged");
	assert_int_equal(count_files(AT_FDCWD, CHUNKS), 2);

	/* Under another key, all manifests look damaged. */
	flip(MANIFESTS "/b", 20);
	save("later", NULL);
	backdate(MANIFESTS "/b");
	backdate(MANIFESTS "/later");
	open_as(&other, "t", S("wrong"));
	assert_int_equal(depot_collect(&other, true, &collected, &e), -1);
	assert_ok(load(&depot, "later"));
	assert_return_code(unlink("capture/memory"), 0);
	assert_ok(load(&depot, "b"));
}

TEST(nothing_is_collected_while_a_manifest_is_too_new)
{
	scribble(capture, "disk", 0, PAGE, 1);
	save("a", NULL);
	flip(MANIFESTS "/a", 8);
	backdate(MANIFESTS "/a");
	assert_fails(depot_collect(&depot, true, &collected, &e), ERR_INVALID,
		     "manifest a is of format 3");
	flip(MANIFESTS "/a", 8);
	assert_ok(load(&depot, "a"));
}

TEST(only_the_parts_of_dead_writers_are_tidied)
{
	put_file(AT_FDCWD, PARTS "/dead", S("12345"));
	put_file(AT_FDCWD, PARTS "/live", S("1"));
	assert_ok(depot_hold(&depot, BLOB_AREAS, "live", BLOB_OWN, &e));
	discard("none", false);
	assert_int_equal(collected.freed_bytes, 5);
	assert_true(exists(AT_FDCWD, PARTS "/live"));
	assert_false(exists(AT_FDCWD, PARTS "/dead"));
}

static void discard_a(void)
{
	discard("a", true);
}

TEST(a_save_survives_the_collection_of_its_parent)
{
	scribble(capture, "disk", 0, MIB, 1);
	save("a", NULL);
	scribble(capture, "disk", 0, PAGE, 2);
	hooks.before_manifest = discard_a;
	save("b", "a");
	assert_int_equal(collected.busy, 1); /* not the one that b wrote */
	assert_ok(load(&depot, "b"));
}

TEST(a_load_survives_collection_or_says_that_it_came_too_late)
{
	scribble(capture, "disk", 0, MIB, 1);
	save("a", NULL);
	hooks.before_chunk_read = discard_a;
	assert_ok(load(&depot, "a"));
	assert_int_equal(collected.busy, 1);

	save("a", NULL);
	hooks.before_chunk_hold = discard_a;
	assert_fails(load(&depot, "a"), ERR_NOT_FOUND, "has been removed");
}

static void save_b(void)
{
	assert_ok(depot_save(&other, "b", NULL, capture, &info, &e));
}

TEST(a_chunk_that_comes_back_into_use_after_the_marking_is_kept)
{
	scribble(capture, "disk", 0, MIB, 1);
	save("a", NULL);
	assert_ok(depot_remove(&depot, "a", &e));
	hooks.before_chunk_hold = save_b;
	assert_ok(depot_collect(&depot, true, &collected, &e));
	assert_ok(load(&depot, "b"));
}

static void put_one_run(struct buf *out, uint64_t gap, uint32_t len,
			uint32_t chunk, uint16_t first)
{
	buf_be32(out, 1);
	buf_be64(out, gap);
	buf_be32(out, len);
	buf_be32(out, chunk);
	buf_be16(out, first);
	buf_be16(out, 1);
}

TEST(a_manifest_cannot_point_outside_itself)
{
	static const struct {
		const char *name;
		uint64_t gap;
		uint32_t len, chunk;
		uint16_t first;
		bool valid;
	} cases[] = {
		{"disk", 90, 10, 0, CHUNK_PIECES - 1, true},
		{"../disk", 0, 10},
		{"..", 0, 10},
		{"disk", 91, 10},
		{"disk", UINT64_MAX, 10},
		{"disk", 0, 10, 1},
		{"disk", 0, 10, 0, CHUNK_PIECES},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(buf_fini) struct buf text = buf_new(KIB);
		AUTO(manifest_fini) struct manifest m = {0};

		buf_be64(&text, 0);
		buf_be32(&text, 1);
		buf_str(&text, "0123456789abcdef");
		buf_str8(&text, slice_str(cases[i].name));
		buf_be64(&text, 100);
		put_one_run(&text, cases[i].gap, cases[i].len, cases[i].chunk,
			    cases[i].first);
		assert_int_equal(manifest_decode(buf_slice(&text), &m),
				 cases[i].valid);
	}
}

static void put_base64(const char *path, const char *text)
{
	AUTO(buf_fini) struct buf bytes = buf_new(KIB);

	assert_true(text_unbase64(&bytes, slice_str(text)));
	put_file(AT_FDCWD, path, buf_slice(&bytes));
}

/* These were made from docs/snapshot-format.md, by other code than ours. */
TEST(format_1_still_opens)
{
	put_base64(MANIFESTS "/old",
		   "YWlybG9ja00BAAABTU1NTU1NTU1NTU1NGk4ZiQOk4twGN/+Kmj8jybep"
		   "GzkZ1f0RqhdJOOU/wWw5zlIMf165xWlmBqL2/2PaHzf+jfY1VxzGsgXx"
		   "Ww34AmK+6b6yrsnxG8jsM67KDG5+8YpCkySuxhym");
	put_base64(CHUNKS "/9c65e149684536e8ff25ae2d4ca4b098",
		   "YWlybG9ja0MBAAEBQ0NDQ0NDQ0NDQ0NDSBn9TU41UTm1U6OfR6tWIpsu"
		   "Qbpo6qrWUf3i6PuWIpAugAzFE8FMIxMVwA2TGJIEgpY=");
	write_at(capture, "disk", PAGE, S("hello"));
	assert_ok(load(&depot, "old"));
	save("new", NULL);
	assert_int_equal(count_files(AT_FDCWD, CHUNKS), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		depot_test(files_of_every_awkward_size_come_back),
		depot_test(holes_zeroes_and_repeats_cost_nothing),
		depot_test(
			ten_mib_of_scattered_change_stores_little_more_each_time),
		depot_test(an_archive_that_shifts_is_still_shared),
		depot_test(
			equal_chunks_are_stored_once_and_a_whole_id_is_left_alone),
		depot_test(a_chunk_that_is_mostly_out_of_use_is_left_behind),
		depot_test(a_file_can_be_left_out),
		depot_test(damage_is_named_and_does_not_pass_to_a_child),
		depot_test(a_blob_opens_only_under_its_own_name_tenant_and_key),
		depot_test(bad_names_and_odd_files_are_refused),
		depot_test(
			a_full_disk_at_any_write_leaves_only_the_last_good_state),
		depot_test(collection_leaves_only_what_is_used),
		depot_test(nothing_is_collected_while_a_manifest_is_too_new),
		depot_test(
			a_damaged_manifest_spares_only_what_it_may_have_used),
		depot_test(only_the_parts_of_dead_writers_are_tidied),
		depot_test(a_save_survives_the_collection_of_its_parent),
		depot_test(
			a_load_survives_collection_or_says_that_it_came_too_late),
		depot_test(
			a_chunk_that_comes_back_into_use_after_the_marking_is_kept),
		depot_test(a_manifest_cannot_point_outside_itself),
		depot_test(format_1_still_opens),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
