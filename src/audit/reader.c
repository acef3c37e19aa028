#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "audit/line.h"
#include "audit/log.h"
#include "base/fd.h"

struct reading {
	int (*visit)(void *arg, const struct audit_record *r, struct err *e);
	void *arg;
	uint64_t seq, time_ms; /* of the last record visited */
	uint64_t damaged;      /* lines since then */
};

static int visit_loss(struct reading *rd, uint64_t count, const char *cause,
		      struct err *e)
{
	char reason[128];

	snprintf(reason, sizeof(reason), "%" PRIu64 " record%s lost here: %s",
		 count, count == 1 ? "" : "s", cause);
	struct audit_record r = {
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
	uint64_t missing = next - rd->seq - 1;
	uint64_t damaged = TAKE_LEAVING(rd->damaged, 0);

	if (damaged > 0)
		return visit_loss(rd, MAX(missing, damaged),
				  "the log is damaged or was cut short", e);
	if (missing > 0)
		return visit_loss(
			rd, missing,
			"the log reached its size limit or could not be written",
			e);
	return 0;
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
	if (rd->seq == 0)
		rd->time_ms = r.time_ms;
	if (seq > rd->seq && visit_gap(rd, seq, e) < 0)
		return -1;
	rd->seq = seq;
	rd->time_ms = r.time_ms;
	return rd->visit(rd->arg, &r, e);
}

static int read_file(struct reading *rd, int fd, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(AUDIT_FILE_MAX);

	if (fd_read_all(fd, &text, e) < 0)
		return err_wrap(e, "audit log");
	for (struct slice rest = buf_slice(&text); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');

		if (line.len > 0 && read_line(rd, line, e) < 0)
			return -1;
	}
	return 0;
}

/* Leaves -1 if there is no such file. */
static int open_file(int dir, const char *name, int *fd, struct err *e)
{
	*fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	if (*fd < 0 && errno != ENOENT)
		return err_sys(e, "open %s", name);
	return 0;
}

int audit_log_read(int dir,
		   int (*visit)(void *arg, const struct audit_record *r,
				struct err *e),
		   void *arg, struct err *e)
{
	static const char *const names[] = {AUDIT_FILE_FIRST,
					    AUDIT_FILE_PREVIOUS, AUDIT_FILE};
	int fds[] = {-1, -1, -1};
	struct reading rd = {.visit = visit, .arg = arg};
	int status = 0;

	/* Oldest first: a rotation meanwhile makes a gap, never a repeat. */
	for (size_t i = 0; i < ARRAY_LEN(fds) && status == 0; i++)
		status = open_file(dir, names[i], &fds[i], e);
	for (size_t i = 0; i < ARRAY_LEN(fds); i++) {
		if (fds[i] >= 0 && status == 0)
			status = read_file(&rd, fds[i], e);
		closep(&fds[i]);
	}
	return status < 0 ? -1 : visit_gap(&rd, rd.seq + 1, e);
}
