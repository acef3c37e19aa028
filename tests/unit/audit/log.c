#include "unit/unit.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/log.h"
#include "base/fd.h"

#define FILE_MAX (160 * KIB)
#define FLOOD 6000 /* records: more than the files hold together */

static const char *const files[] = {AUDIT_FILE, AUDIT_FILE_FIRST,
				    AUDIT_FILE_PREVIOUS, AUDIT_FILE_DENIED,
				    AUDIT_FILE_KEEPER};

static struct {
	char path[64];
	int dir;
	struct audit_log *log;
	enum audit_kind kind; /* of the records to come */
	uint64_t added;	      /* each record carries its number as bytes_sent */
} world;

static void reopen(void)
{
	struct err e;

	audit_log_free(TAKE(world.log));
	assert_int_equal(audit_log_open(world.dir, FILE_MAX, &world.log, &e),
			 0);
}

static int set_up(UNUSED void **state)
{
	snprintf(world.path, sizeof(world.path), "/tmp/airlock-audit-XXXXXX");
	assert_non_null(mkdtemp(world.path));
	world.dir = open(world.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	world.added = 0;
	world.kind = AUDIT_HTTP;
	reopen();
	return 0;
}

/* Every test ends with a check of the files' sizes and modes. */
static int tear_down(UNUSED void **state)
{
	struct stat st;

	audit_log_free(TAKE(world.log));
	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		if (fstatat(world.dir, files[i], &st, 0) < 0)
			continue;
		assert_in_range(st.st_size, 0, FILE_MAX);
		assert_int_equal(st.st_mode & 0077, 0);
		unlinkat(world.dir, files[i], 0);
	}
	closep(&world.dir);
	return rmdir(world.path);
}

static void queue(enum audit_verdict verdict, const char *host, size_t count)
{
	struct audit_record r = {
		.kind = world.kind,
		.verdict = verdict,
		.host = slice_str(host),
	};

	while (count-- > 0) {
		r.bytes_sent = ++world.added;
		audit_log_add(world.log, &r);
	}
}

static void add(enum audit_verdict verdict, const char *host, size_t count)
{
	struct err e;

	queue(verdict, host, count);
	assert_int_equal(audit_log_flush(world.log, &e), 0);
}

static void append_raw(const char *text)
{
	AUTO(closep)
	int fd = openat(world.dir, AUDIT_FILE, O_WRONLY | O_APPEND | O_CLOEXEC);
	struct err e;

	assert_int_equal(fd_write_all(fd, slice_str(text), &e), 0);
}

/* The log in short: each run of one host once, and each loss as "?". */
struct outline {
	struct buf text;
	char last[64];
	uint64_t accounted;
};

static int on_record(void *arg, const struct audit_record *r,
		     UNUSED struct err *e)
{
	struct outline *o = arg;
	struct slice word = r->host, reason = r->reason;
	uint64_t lost = 0;

	if (r->kind == AUDIT_SANDBOX && r->verdict == AUDIT_ERROR) {
		assert_true(slice_to_u64(slice_cut(&reason, ' '), UINT32_MAX,
					 &lost));
		o->accounted += lost;
		word = S("?");
	} else {
		assert_int_equal(r->bytes_sent, ++o->accounted);
	}
	if (!slice_eq(word, slice_str(o->last)))
		buf_printf(&o->text, " %.*s", SLICE_FMT(word));
	assert_true(slice_to_str(word, o->last, sizeof(o->last)));
	return 0;
}

/* Also checks that each record is there once, in order, or counted as lost. */
static char *outline(void)
{
	static char text[64 * KIB];
	struct outline o = {buf_over(text, sizeof(text))};
	struct err e;

	assert_int_equal(audit_log_read(world.dir, on_record, &o, &e), 0);
	assert_int_equal(o.accounted, world.added);
	buf_u8(&o.text, '\0');
	assert_false(o.text.bad);
	return text;
}

TEST(records_come_back_in_order)
{
	assert_string_equal(outline(), "");
	add(AUDIT_ALLOW, "a", 2);
	add(AUDIT_DENY, "b", 1);
	add(AUDIT_ERROR, "c", 1);
	assert_string_equal(outline(), " a b c");
	assert_int_equal(faccessat(world.dir, AUDIT_FILE_DENIED, F_OK, 0), -1);
}

TEST(a_flood_leaves_the_start_and_the_end)
{
	add(AUDIT_ALLOW, "start", 1);
	add(AUDIT_ALLOW, "flood", FLOOD);
	add(AUDIT_DENY, "end", 1);
	assert_string_equal(outline(), " start flood ? flood end");
}

TEST(a_denial_survives_floods_before_and_after)
{
	add(AUDIT_ALLOW, "flood", FLOOD);
	add(AUDIT_DENY, "hidden", 3);
	add(AUDIT_ALLOW, "flood", FLOOD);
	assert_string_equal(outline(), " flood ? hidden ? flood");
}

TEST(a_denial_survives_floods_of_another)
{
	add(AUDIT_DENY, "flood", FLOOD);
	add(AUDIT_DENY, "hidden", 1);
	add(AUDIT_DENY, "flood", FLOOD);
	assert_contains(outline(), " ? hidden ? flood");
}

TEST(a_copied_denial_survives_a_flood_of_hosts)
{
	char host[16];

	add(AUDIT_ALLOW, "flood", FLOOD);
	add(AUDIT_DENY, "hidden", 1);
	for (unsigned i = 0; i < FLOOD; i++) {
		snprintf(host, sizeof(host), "h%u", i);
		queue(AUDIT_DENY, host, 1);
	}
	add(AUDIT_ALLOW, "end", 1);
	assert_contains(outline(), " ? hidden h0 h1 ");
}

static void flood_with_hosts(enum audit_kind kind, enum audit_verdict verdict)
{
	char host[16];

	world.kind = kind;
	for (unsigned i = 0; i < FLOOD; i++) {
		snprintf(host, sizeof(host), "h%u", i);
		add(verdict, host, 1);
	}
}

TEST(the_keepers_records_survive_any_flood)
{
	flood_with_hosts(AUDIT_HTTP, AUDIT_DENY);
	world.kind = AUDIT_DIAL;
	add(AUDIT_DENY, "refused", 1);
	add(AUDIT_ALLOW, "again", FLOOD);
	flood_with_hosts(AUDIT_DIAL, AUDIT_ERROR);
	add(AUDIT_ALLOW, "reached", 1);
	flood_with_hosts(AUDIT_DIAL, AUDIT_ALLOW);
	reopen();
	world.kind = AUDIT_SANDBOX;
	add(AUDIT_ALLOW, "event", 1);
	world.kind = AUDIT_HTTP;
	add(AUDIT_ALLOW, "flood", FLOOD);

	const char *log = outline();
	assert_contains(log, " ? refused again ? ");
	assert_contains(log, " ? reached h0 ");
	assert_contains(log, " ? event ? flood");
}

TEST(a_log_is_continued)
{
	for (size_t i = 0; i < 12; i++) {
		add(AUDIT_DENY, "a", FLOOD / 6);
		reopen();
	}
	add(AUDIT_ALLOW, "b", 1);
	assert_contains(outline(), " ? a b");
}

TEST(a_torn_line_costs_only_itself)
{
	add(AUDIT_ALLOW, "a", 1);
	append_raw("{\"v\":1,\"seq\":2,\"ti");
	world.added++;
	assert_string_equal(outline(), " a ?");
	reopen();
	add(AUDIT_ALLOW, "b", 1);
	assert_string_equal(outline(), " a ? b");
}

TEST(a_failed_write_is_reported_and_counted)
{
	struct rlimit usual, tight;
	struct err e;

	add(AUDIT_ALLOW, "a", 1);
	queue(AUDIT_ALLOW, "lost", 5);
	assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
	tight = (struct rlimit){200, usual.rlim_max};
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &tight);
	int status = audit_log_flush(world.log, &e);
	setrlimit(RLIMIT_FSIZE, &usual);

	assert_int_equal(status, -1);
	assert_contains(e.text, "audit records were lost");
	add(AUDIT_ALLOW, "b", 1);
	assert_string_equal(outline(), " a ? b");
}

TEST(a_later_version_stops_the_reading)
{
	struct outline o = {0};
	struct err e;

	append_raw("{\"v\":99,\"seq\":1}\n");
	assert_int_equal(audit_log_read(world.dir, on_record, &o, &e), -1);
	assert_contains(e.text, "use a newer airlock");
}

TEST(a_link_is_not_followed)
{
	struct audit_log *log = NULL;
	struct outline o = {0};
	struct err e;

	assert_int_equal(
		renameat(world.dir, AUDIT_FILE, world.dir, AUDIT_FILE_PREVIOUS),
		0);
	assert_int_equal(symlinkat(AUDIT_FILE_PREVIOUS, world.dir, AUDIT_FILE),
			 0);
	assert_int_equal(audit_log_open(world.dir, FILE_MAX, &log, &e), -1);
	assert_int_equal(audit_log_read(world.dir, on_record, &o, &e), -1);
}

/* Each record from there on is visited once, in order, or counted as lost. */
TEST(reading_can_start_anywhere)
{
	add(AUDIT_ALLOW, "a", FLOOD / 2);
	add(AUDIT_DENY, "denied", 1);
	add(AUDIT_ALLOW, "b", FLOOD);
	for (uint64_t after = 0; after <= world.added; after += FLOOD / 40) {
		struct outline o = {buf_new(MIB), .accounted = after};
		struct err e;

		assert_int_equal(audit_log_read_after(world.dir, after,
						      on_record, &o, &e),
				 0);
		assert_int_equal(o.accounted, world.added);
		assert_int_equal(slice_holds(buf_slice(&o.text), S("denied")),
				 after <= FLOOD / 2);
		buf_fini(&o.text);
	}
}

/* Were it read, this line of a later version would stop the reading. */
TEST(what_lies_well_before_the_start_is_not_read)
{
	struct outline o = {buf_new(MIB), .accounted = 599};
	struct err e;

	append_raw("{\"v\":99,\"seq\":1}\n");
	add(AUDIT_ALLOW, "a", 600);
	assert_int_equal(
		audit_log_read_after(world.dir, 599, on_record, &o, &e), 0);
	assert_int_equal(o.accounted, 600);
	assert_int_equal(audit_log_read(world.dir, on_record, &o, &e), -1);
	buf_fini(&o.text);
}

#define LOG_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		LOG_TEST(records_come_back_in_order),
		LOG_TEST(a_flood_leaves_the_start_and_the_end),
		LOG_TEST(a_denial_survives_floods_before_and_after),
		LOG_TEST(a_denial_survives_floods_of_another),
		LOG_TEST(a_copied_denial_survives_a_flood_of_hosts),
		LOG_TEST(the_keepers_records_survive_any_flood),
		LOG_TEST(a_log_is_continued),
		LOG_TEST(a_torn_line_costs_only_itself),
		LOG_TEST(a_failed_write_is_reported_and_counted),
		LOG_TEST(a_later_version_stops_the_reading),
		LOG_TEST(a_link_is_not_followed),
		LOG_TEST(reading_can_start_anywhere),
		LOG_TEST(what_lies_well_before_the_start_is_not_read),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
