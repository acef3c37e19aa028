#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "audit/line.h"
#include "audit/log.h"
#include "base/fd.h"

#define NO_MORE UINT64_MAX
#define PROBE_LEN (16 * KIB)

/* A file of copies, open at its first record that has not been passed. */
struct copies {
	struct slice rest;
	struct arena arena; /* holds the record */
	struct audit_record record;
	uint64_t seq; /* NO_MORE after the last */
};

struct reading {
	int (*visit)(void *arg, const struct audit_record *r, struct err *e);
	void *arg;
	uint64_t after;
	uint64_t seq, time_ms; /* of the last record visited */
	uint64_t damaged;      /* lines since then */
	struct copies denials, keepers;
};

static int visit_loss(struct reading *rd, uint64_t count, uint64_t last,
		      const char *cause, struct err *e)
{
	char reason[128];

	snprintf(reason, sizeof(reason), "%" PRIu64 " record%s lost here: %s",
		 count, count == 1 ? "" : "s", cause);
	struct audit_record r = {
		.seq = last,
		.time_ms = rd->time_ms,
		.kind = AUDIT_SANDBOX,
		.verdict = AUDIT_ERROR,
		.reason = slice_str(reason),
	};
	return rd->visit(rd->arg, &r, e);
}

/* States what is missing before the record numbered next. */
static int visit_gap(struct reading *rd, uint64_t next, struct err *e)
{
	uint64_t missing = next > rd->seq ? next - rd->seq - 1 : 0;
	uint64_t damaged = TAKE_LEAVING(rd->damaged, 0);

	if (damaged > 0)
		return visit_loss(rd, MAX(missing, damaged), rd->seq + missing,
				  "the log is damaged or was cut short", e);
	if (missing > 0)
		return visit_loss(
			rd, missing, rd->seq + missing,
			"the log reached its size limit or could not be written",
			e);
	return 0;
}

static int visit_record(struct reading *rd, const struct audit_record *r,
			uint64_t seq, struct err *e)
{
	struct audit_record numbered = *r;

	numbered.seq = seq;
	if (rd->seq == 0)
		rd->time_ms = r->time_ms;
	if (visit_gap(rd, seq, e) < 0)
		return -1;
	rd->seq = seq;
	rd->time_ms = r->time_ms;
	return rd->visit(rd->arg, &numbered, e);
}

static void advance(struct copies *c)
{
	struct err ignored; /* a damaged line stays part of the gap */

	while (c->rest.len > 0) {
		arena_fini(&c->arena);
		if (audit_line_parse(slice_cut(&c->rest, '\n'), &c->arena,
				     &c->record, &c->seq, &ignored) == 0)
			return;
	}
	c->seq = NO_MORE;
}

/* Fills a gap, before the record numbered next, from the copies. */
static int visit_copies(struct reading *rd, uint64_t next, struct err *e)
{
	while (rd->seq + 1 < next) {
		struct copies *c = rd->keepers.seq < rd->denials.seq
					   ? &rd->keepers
					   : &rd->denials;

		if (c->seq >= next)
			break;
		if (c->seq > rd->seq &&
		    visit_record(rd, &c->record, c->seq, e) < 0)
			return -1;
		advance(c);
	}
	return 0;
}

static void reading_fini(struct reading *rd)
{
	arena_fini(&rd->denials.arena);
	arena_fini(&rd->keepers.arena);
}

static int read_line(struct reading *rd, struct slice line, struct err *e)
{
	AUTO(arena_fini) struct arena arena = {0};
	struct audit_record r;
	uint64_t seq = 0;

	if (audit_line_parse(line, &arena, &r, &seq, e) < 0) {
		rd->damaged++;
		return e->code == ERR_INVALID ? 0 : -1;
	}
	if (rd->after > 0 && seq <= rd->after) {
		rd->time_ms = r.time_ms;
		rd->damaged = 0;
		return 0;
	}
	if (visit_copies(rd, seq, e) < 0)
		return -1;
	return visit_record(rd, &r, seq, e);
}

static int read_lines(struct reading *rd, struct slice rest, struct err *e)
{
	while (rest.len > 0) {
		struct slice line = slice_cut(&rest, '\n');

		if (line.len > 0 && read_line(rd, line, e) < 0)
			return -1;
	}
	return 0;
}

/* Where the next line after `at` starts, if its number is at most seq; or 0. */
static off_t probe(int fd, off_t at, uint64_t seq)
{
	AUTO(arena_fini) struct arena arena = {0};
	uint8_t room[PROBE_LEN];
	ssize_t n = pread(fd, room, sizeof(room), at);
	struct slice rest = slice_of(room, (size_t)MAX(n, 0));
	size_t skipped = slice_cut(&rest, '\n').len + 1;
	struct audit_record r;
	struct err ignored;
	uint64_t found = 0;

	if (audit_line_parse(slice_cut(&rest, '\n'), &arena, &r, &found,
			     &ignored) < 0 ||
	    found > seq)
		return 0;
	return at + (off_t)skipped;
}

/* Moves to a line shortly before those numbered above `after`, by bisection. */
static int skip_to(int fd, uint64_t after)
{
	off_t low = 0, high = lseek(fd, 0, SEEK_END);

	while (after > 0 && high - low > (off_t)PROBE_LEN) {
		off_t middle = low + (high - low) / 2;
		off_t line = probe(fd, middle, after);

		if (line > 0)
			low = line;
		else
			high = middle;
	}
	return lseek(fd, low, SEEK_SET) < 0 ? -1 : 0;
}

/* A file that does not exist is empty. */
static int load(int dir, const char *name, uint64_t after, struct buf *text,
		struct err *e)
{
	AUTO(closep)
	int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0)
		return errno == ENOENT ? 0 : err_sys(e, "open %s", name);
	if (skip_to(fd, after) < 0)
		return err_sys(e, "seek in %s", name);
	return fd_read_all(fd, text, e) < 0 ? err_wrap(e, "%s", name) : 0;
}

int audit_log_read_after(int dir, uint64_t after,
			 int (*visit)(void *arg, const struct audit_record *r,
				      struct err *e),
			 void *arg, struct err *e)
{
	AUTO(buf_fini) struct buf denied = buf_new(AUDIT_FILE_MAX);
	AUTO(buf_fini) struct buf keeper = buf_new(AUDIT_FILE_MAX);
	AUTO(buf_fini) struct buf first = buf_new(AUDIT_FILE_MAX);
	AUTO(buf_fini) struct buf previous = buf_new(AUDIT_FILE_MAX);
	AUTO(buf_fini) struct buf current = buf_new(AUDIT_FILE_MAX);
	AUTO(reading_fini)
	struct reading rd = {
		.visit = visit, .arg = arg, .after = after, .seq = after};

	/* In this order, a rotation meanwhile makes a gap, never a repeat. */
	if (load(dir, AUDIT_FILE_DENIED, after, &denied, e) < 0 ||
	    load(dir, AUDIT_FILE_KEEPER, after, &keeper, e) < 0 ||
	    load(dir, AUDIT_FILE_FIRST, after, &first, e) < 0 ||
	    load(dir, AUDIT_FILE_PREVIOUS, after, &previous, e) < 0 ||
	    load(dir, AUDIT_FILE, after, &current, e) < 0)
		return -1;
	rd.denials.rest = buf_slice(&denied);
	rd.keepers.rest = buf_slice(&keeper);
	if (read_lines(&rd, buf_slice(&first), e) < 0 ||
	    read_lines(&rd, buf_slice(&previous), e) < 0 ||
	    read_lines(&rd, buf_slice(&current), e) < 0 ||
	    visit_copies(&rd, NO_MORE, e) < 0)
		return -1;
	return visit_gap(&rd, 0, e);
}

int audit_log_read(int dir,
		   int (*visit)(void *arg, const struct audit_record *r,
				struct err *e),
		   void *arg, struct err *e)
{
	return audit_log_read_after(dir, 0, visit, arg, e);
}
