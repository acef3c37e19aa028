#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/line.h"
#include "audit/log.h"
#include "base/fd.h"
#include "base/mem.h"

#define BATCH_MAX (64 * KIB)
#define SEQ_PLAUSIBLE (UINT64_C(1) << 48) /* leaves room to count on */

struct file {
	const char *name;
	int fd;	     /* -1 until needed, and after a failure */
	size_t size; /* as of the last time that it was open */
	bool torn;   /* it may end in the middle of a line */
	struct buf batch;
	/* for copies: a tsearch() tree of what the second half has */
	void *seen;
};

struct audit_log {
	int dir;
	size_t file_max;
	struct file current, denied, keeper;
	bool rotated; /* AUDIT_FILE_FIRST is full */
	uint64_t seq; /* of the last record added */
	bool failed;  /* since the last flush */
	struct err failure;
};

static struct file file_new(const char *name)
{
	return (struct file){
		.name = name,
		.fd = -1,
		.batch = buf_new(BATCH_MAX + AUDIT_LINE_MAX),
	};
}

static void file_fini(struct file *f)
{
	closep(&f->fd);
	buf_fini(&f->batch);
	tdestroy(f->seen, free);
}

static int file_open(struct file *f, int dir, struct err *e)
{
	int flags = O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC;
	struct stat st;
	char last = '\n';

	if (f->fd >= 0)
		return 0;
	AUTO(closep) int fd = openat(dir, f->name, flags, 0600);
	if (fd < 0 || fstat(fd, &st) < 0)
		return err_sys(e, "open %s", f->name);
	if (st.st_size > 0 && pread(fd, &last, 1, st.st_size - 1) < 0)
		return err_sys(e, "read %s", f->name);
	f->fd = TAKE_FD(fd);
	f->size = (size_t)st.st_size;
	f->torn = last != '\n';
	return 0;
}

/* Its size once the batch is written. */
static size_t file_size_due(const struct file *f)
{
	return f->size + f->torn + buf_len(&f->batch);
}

static int file_append(struct file *f, struct err *e)
{
	if ((f->torn && fd_write_all(f->fd, S("\n"), e) < 0) ||
	    fd_write_all(f->fd, buf_slice(&f->batch), e) < 0) {
		closep(&f->fd); /* opening it again finds how much arrived */
		return err_wrap(e, "%s", f->name);
	}
	f->size = file_size_due(f);
	f->torn = false;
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

		if (audit_line_parse(line, &arena, &r, &seq, &ignored) == 0 &&
		    seq < SEQ_PLAUSIBLE)
			last = seq;
	}
	return last;
}

uint64_t audit_log_last(int dir)
{
	uint64_t seq = last_seq(dir, AUDIT_FILE);

	if (seq == 0)
		seq = last_seq(dir, AUDIT_FILE_PREVIOUS);
	return seq != 0 ? seq : last_seq(dir, AUDIT_FILE_FIRST);
}

static void find_place(struct audit_log *log)
{
	struct stat st;

	log->rotated = faccessat(log->dir, AUDIT_FILE_FIRST, F_OK, 0) == 0;
	if (log->current.size > 0 || log->rotated)
		log->seq = audit_log_last(log->dir);
	if (!log->rotated)
		return;
	if (fstatat(log->dir, AUDIT_FILE_DENIED, &st, 0) == 0)
		log->denied.size = (size_t)st.st_size;
	if (fstatat(log->dir, AUDIT_FILE_KEEPER, &st, 0) == 0)
		log->keeper.size = (size_t)st.st_size;
}

int audit_log_open(int dir, size_t file_max, struct audit_log **out,
		   struct err *e)
{
	AUTO(freep) struct audit_log *log = NEW(struct audit_log);

	REQUIRE(file_max >= BATCH_MAX + AUDIT_LINE_MAX);
	log->dir = dir;
	log->file_max = file_max;
	log->current = file_new(AUDIT_FILE);
	log->denied = file_new(AUDIT_FILE_DENIED);
	log->keeper = file_new(AUDIT_FILE_KEEPER);
	if (file_open(&log->current, dir, e) < 0)
		return -1;
	find_place(log);
	*out = TAKE(log);
	return 0;
}

void audit_log_free(struct audit_log *log)
{
	if (log == NULL)
		return;
	file_fini(&log->current);
	file_fini(&log->denied);
	file_fini(&log->keeper);
	free(log);
}

/* The first file stays, so that a flood cannot push out how a run began. */
static int rotate(struct audit_log *log, struct err *e)
{
	closep(&log->current.fd);
	if (renameat(log->dir, AUDIT_FILE, log->dir,
		     log->rotated ? AUDIT_FILE_PREVIOUS : AUDIT_FILE_FIRST) < 0)
		return err_sys(e, "rotate " AUDIT_FILE);
	log->rotated = true;
	return file_open(&log->current, log->dir, e);
}

/* What is in the first file needs no copy. */
static int write_copies(const struct audit_log *log, struct file *f,
			struct err *e)
{
	if (!log->rotated || buf_len(&f->batch) == 0)
		return 0;
	return file_open(f, log->dir, e) < 0 ? -1 : file_append(f, e);
}

static int write_files(struct audit_log *log, struct err *e)
{
	if (file_open(&log->current, log->dir, e) < 0)
		return -1;
	if (file_size_due(&log->current) > log->file_max && rotate(log, e) < 0)
		return -1;
	if (file_append(&log->current, e) < 0)
		return -1;
	if (write_copies(log, &log->keeper, e) < 0)
		return -1;
	return write_copies(log, &log->denied, e);
}

static void write_batch(struct audit_log *log)
{
	REQUIRE(!log->current.batch.bad && !log->denied.batch.bad &&
		!log->keeper.batch.bad);
	if (buf_len(&log->current.batch) > 0 &&
	    write_files(log, &log->failure) < 0)
		log->failed = true;
	buf_clear(&log->current.batch);
	buf_clear(&log->denied.batch);
	buf_clear(&log->keeper.batch);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* Takes the key and remembers it, and tells whether that was news. */
static bool is_new(struct file *f, char *key)
{
	char **known = tsearch(key, &f->seen, compare_names);

	REQUIRE(known != NULL);
	if (*known == key)
		return true;
	free(key);
	return false;
}

/*
 * Every denial is copied until half of the room is gone, and then one for each
 * host, so that repeating one denial cannot crowd out another.
 */
static void copy_denial(struct audit_log *log, const struct audit_record *r,
			struct slice line)
{
	size_t size = file_size_due(&log->denied) + line.len;

	if (size < log->file_max / 2 ||
	    (size < log->file_max &&
	     is_new(&log->denied,
		    slice_dup(slice_head(r->host, AUDIT_TEXT_MAX)))))
		buf_put(&log->denied.batch, line);
}

/*
 * A gateway can ask for dials without end, and most cheaply for those that
 * fail. So the second half takes each outcome once, and its end is kept first
 * for connections that were made and then for the sandbox's own events.
 */
static void copy_keepers(struct audit_log *log, const struct audit_record *r,
			 struct slice line)
{
	size_t size = file_size_due(&log->keeper) + line.len;
	size_t eighths = r->kind == AUDIT_SANDBOX    ? 8
			 : r->verdict == AUDIT_ALLOW ? 7
						     : 6;

	if (size >= log->file_max / 8 * eighths)
		return;
	if (r->kind == AUDIT_SANDBOX || size < log->file_max / 2 ||
	    is_new(&log->keeper, xasprintf("%u %u %.*s", r->verdict, r->port,
					   SLICE_FMT(r->host))))
		buf_put(&log->keeper.batch, line);
}

void audit_log_add(struct audit_log *log, const struct audit_record *r)
{
	struct buf *batch = &log->current.batch;
	size_t before = buf_len(batch);

	audit_line_json(batch, r, ++log->seq);
	struct slice line = slice_skip(buf_slice(batch), before);
	if (r->verdict == AUDIT_DENY)
		copy_denial(log, r, line);
	if (r->kind == AUDIT_DIAL || r->kind == AUDIT_SANDBOX)
		copy_keepers(log, r, line);
	if (buf_len(batch) >= BATCH_MAX)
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
