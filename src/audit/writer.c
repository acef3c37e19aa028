#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/line.h"
#include "audit/log.h"
#include "base/fd.h"
#include "base/mem.h"

#define BATCH_MAX (128 * KIB)

struct audit_log {
	int dir;
	int fd; /* -1 after a failed rotation */
	size_t size, file_max;
	uint64_t seq; /* of the last record added */
	bool torn;    /* the file may end in the middle of a line */
	struct buf batch;
	bool failed; /* since the last flush */
	struct err failure;
};

static int open_current(struct audit_log *log, struct err *e)
{
	int flags = O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC;
	AUTO(closep) int fd = openat(log->dir, AUDIT_FILE, flags, 0600);
	struct stat st;
	char last = '\n';

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_sys(e, "open " AUDIT_FILE);
	if (st.st_size > 0 && pread(fd, &last, 1, st.st_size - 1) < 0)
		return err_sys(e, "read " AUDIT_FILE);
	log->fd = TAKE_FD(fd);
	log->size = (size_t)st.st_size;
	log->torn = last != '\n';
	return 0;
}

/* The number of the last whole record in a file, or 0. */
static uint64_t last_seq(int dir, const char *name)
{
	AUTO(closep) int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);
	AUTO(buf_fini) struct buf tail = buf_new(2 * AUDIT_LINE_MAX);
	AUTO(arena_fini) struct arena arena = {0};
	struct audit_record r;
	struct err ignored;
	uint64_t last = 0, seq = 0;

	if (fd < 0)
		return 0;
	/* Fails on a shorter file, which is then read from its start. */
	lseek(fd, -(off_t)tail.cap, SEEK_END);
	if (fd_read_all(fd, &tail, &ignored) < 0)
		return 0;
	for (struct slice rest = buf_slice(&tail); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');

		if (audit_line_parse(line, &arena, &r, &seq, &ignored) == 0)
			last = seq;
	}
	return last;
}

int audit_log_open(int dir, size_t file_max, struct audit_log **out,
		   struct err *e)
{
	AUTO(freep) struct audit_log *log = NEW(struct audit_log);

	REQUIRE(file_max >= BATCH_MAX + AUDIT_LINE_MAX);
	log->dir = dir;
	log->file_max = file_max;
	log->batch = buf_new(BATCH_MAX + AUDIT_LINE_MAX);
	if (open_current(log, e) < 0)
		return -1;
	if (log->size > 0)
		log->seq = last_seq(dir, AUDIT_FILE);
	if (log->seq == 0)
		log->seq = last_seq(dir, AUDIT_FILE_PREVIOUS);
	if (log->seq == 0)
		log->seq = last_seq(dir, AUDIT_FILE_FIRST);
	*out = TAKE(log);
	return 0;
}

void audit_log_free(struct audit_log *log)
{
	if (log == NULL)
		return;
	closep(&log->fd);
	buf_fini(&log->batch);
	free(log);
}

/* The first file stays, so that a flood cannot push out how a run began. */
static int rotate(struct audit_log *log, struct err *e)
{
	bool first = faccessat(log->dir, AUDIT_FILE_FIRST, F_OK, 0) < 0 &&
		     errno == ENOENT;

	closep(&log->fd);
	if (renameat(log->dir, AUDIT_FILE, log->dir,
		     first ? AUDIT_FILE_FIRST : AUDIT_FILE_PREVIOUS) < 0)
		return err_sys(e, "rotate " AUDIT_FILE);
	return open_current(log, e);
}

static int append(struct audit_log *log, struct slice lines, struct err *e)
{
	if (log->fd < 0 && open_current(log, e) < 0)
		return -1;
	if (log->size + log->torn + lines.len > log->file_max &&
	    rotate(log, e) < 0)
		return -1;
	if ((log->torn && fd_write_all(log->fd, S("\n"), e) < 0) ||
	    fd_write_all(log->fd, lines, e) < 0) {
		closep(&log->fd); /* opening it again finds how much arrived */
		return -1;
	}
	log->size += log->torn + lines.len;
	log->torn = false;
	return 0;
}

static void write_batch(struct audit_log *log)
{
	REQUIRE(!log->batch.bad);
	if (buf_len(&log->batch) > 0 &&
	    append(log, buf_slice(&log->batch), &log->failure) < 0)
		log->failed = true;
	buf_clear(&log->batch);
}

void audit_log_add(struct audit_log *log, const struct audit_record *r)
{
	audit_line_json(&log->batch, r, ++log->seq);
	if (buf_len(&log->batch) >= BATCH_MAX)
		write_batch(log);
}

int audit_log_flush(struct audit_log *log, struct err *e)
{
	write_batch(log);
	if (!log->failed)
		return 0;
	log->failed = false;
	*e = log->failure;
	return err_wrap(e, "audit records were lost");
}
