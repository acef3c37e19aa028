#include "keeper/archive.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"

#define STALL_S 120
#define TOTAL_S 1800
/* Besides the files' contents, which the disk limit bounds if there is one. */
#define SLACK_BYTES (256 * MIB)
#define UNLIMITED_BYTES (MIB * MIB)

struct archive {
	struct link_process *service;
	int file; /* -1 once it has been read to its end */
	bool saving;
	uint64_t bytes, bytes_max;
	struct timer stall, total;
	struct link_exit exit;
	struct buf complaint;
	struct err failure; /* our own, if it has a text */
	archive_done *on_done;
	void *owner;
};

static void stop(struct archive *a)
{
	link_process_free(TAKE(a->service));
	timer_stop(&a->stall);
	timer_stop(&a->total);
	closep(&a->file);
}

void archive_free(struct archive *a)
{
	if (a == NULL)
		return;
	stop(a);
	buf_fini(&a->complaint);
	free(a);
}

static void finish(struct archive *a)
{
	struct err why = a->failure;

	stop(a);
	a->on_done(a->owner, why.text[0] != '\0' ? &why : NULL);
}

static void on_overdue(struct archive *a, int seconds)
{
	if (a->failure.text[0] == '\0')
		err_fill(&a->failure, ERR_TIMEOUT,
			 "the sandbox did not %s its files in %d seconds",
			 a->saving ? "give" : "take", seconds);
	finish(a);
}

static void on_stall(struct timer *t)
{
	on_overdue(CONTAINER_OF(t, struct archive, stall), STALL_S);
}

static void on_total(struct timer *t)
{
	on_overdue(CONTAINER_OF(t, struct archive, total), TOTAL_S);
}

static void note_progress(struct archive *a)
{
	timer_start(&a->stall, STALL_S * UINT64_C(1000));
}

static int keep(struct archive *a, struct slice data, struct err *e)
{
	a->bytes += data.len;
	if (a->bytes > a->bytes_max)
		return err_set(e, ERR_LIMIT,
			       "the sandbox's files are over %" PRIu64 " bytes",
			       a->bytes_max);
	if (fd_write_all(a->file, data, e) < 0)
		return err_wrap(e, "keep the sandbox's files");
	note_progress(a);
	return 0;
}

static void on_output(void *owner, enum guest_stream stream, struct slice data)
{
	struct archive *a = owner;
	struct buf *said = &a->complaint;

	link_output_taken(a->service, stream, data.len);
	if (stream == STREAM_STDERR)
		buf_put(said, slice_head(data, said->cap - buf_len(said)));
	else if (keep(a, data, &a->failure) < 0)
		finish(a);
}

static void feed(struct archive *a)
{
	uint8_t chunk[GUEST_CHUNK_MAX];
	size_t room;

	while (a->file >= 0 && (room = link_input_room(a->service)) > 0) {
		ssize_t n = read(a->file, chunk, room);

		if (n < 0)
			err_fill_sys(&a->failure, "read the sandbox's files");
		if (n > 0) {
			link_input(a->service, slice_of(chunk, (size_t)n));
			note_progress(a);
		} else {
			link_input_end(a->service);
			closep(&a->file);
		}
	}
}

static void on_input_taken(void *owner, UNUSED size_t n)
{
	struct archive *a = owner;

	if (!a->saving)
		feed(a);
}

static void on_service_exit(void *owner, const struct link_exit *exit)
{
	((struct archive *)owner)->exit = *exit;
}

static void on_service_done(void *owner)
{
	struct archive *a = owner;
	struct slice said = slice_trim(buf_slice(&a->complaint));

	if (a->exit.status != 0 && a->failure.text[0] == '\0')
		err_fill(
			&a->failure, ERR_FAILED,
			"the sandbox could not %s its files (status %d): %s%.*s",
			a->saving ? "give" : "take", a->exit.status,
			a->exit.cause, SLICE_FMT(said));
	finish(a);
}

static int spawn_service(struct archive *a, struct link *link,
			 const char *const argv[], struct err *e)
{
	static const struct link_process_ops ops = {
		.on_output = on_output,
		.on_input_taken = on_input_taken,
		.on_exit = on_service_exit,
		.on_done = on_service_done,
		.urgent = true,
	};
	const struct guest_command command = {
		.argv = (char *const *)argv,
		.stdio = {a->saving ? STDIO_NULL : STDIO_PIPE,
			  a->saving ? STDIO_PIPE : STDIO_NULL, STDIO_PIPE},
		.service = true,
	};

	return link_spawn(link, &command, &ops, a, &a->service, e);
}

/* With no template its files are in memory, and it has no claim on our disk. */
static uint64_t bound_for(const struct context *ctx, uint64_t disk_bytes)
{
	if (disk_bytes > 0)
		return 2 * disk_bytes + SLACK_BYTES;
	if (ctx->digest[0] != '\0')
		return UNLIMITED_BYTES;
	return (uint64_t)sysconf(_SC_PHYS_PAGES) *
		       (uint64_t)sysconf(_SC_PAGESIZE) +
	       SLACK_BYTES;
}

int archive_start_service(const struct context *ctx, struct link *link,
			  enum archive_way way, const char *const argv[],
			  int borrowed, archive_done *on_done, void *owner,
			  struct archive **out, struct err *e)
{
	uint64_t disk_bytes = ctx->spec->settings.disk_bytes;
	AUTO(closep) int file = fcntl(borrowed, F_DUPFD_CLOEXEC, 0);

	if (file < 0)
		return err_sys(e, "hold the archive of the sandbox's files");
	if (argv[1] != NULL && disk_bytes == 0)
		disk_bytes = VM_DISK_DEFAULT;
	AUTO(freep) struct archive *a = NEW(struct archive);
	a->saving = way == ARCHIVE_SAVE;
	if (spawn_service(a, link, argv, e) < 0)
		return -1;
	a->file = TAKE_FD(file);
	a->bytes_max = bound_for(ctx, disk_bytes);
	a->complaint = buf_new(sizeof(a->exit.cause));
	a->on_done = on_done;
	a->owner = owner;
	timer_init(&a->stall, ctx->loop, on_stall);
	timer_init(&a->total, ctx->loop, on_total);
	timer_start(&a->total, TOTAL_S * UINT64_C(1000));
	note_progress(a);
	on_input_taken(a, 0);
	*out = TAKE(a);
	return 0;
}

int archive_start_folder(const struct context *ctx, struct link *link,
			 enum archive_way way, const char *folder, int file,
			 archive_done *on_done, void *owner,
			 struct archive **out, struct err *e)
{
	const char *const argv[] = {way == ARCHIVE_SAVE ? GUEST_SERVICE_SAVE
							: GUEST_SERVICE_RESTORE,
				    folder, NULL};

	return archive_start_service(ctx, link, way, argv, file, on_done, owner,
				     out, e);
}

int archive_start(const struct context *ctx, struct link *link,
		  enum archive_way way, int capture, archive_done *on_done,
		  void *owner, struct archive **out, struct err *e)
{
	int flags =
		way == ARCHIVE_SAVE ? O_WRONLY | O_CREAT | O_EXCL : O_RDONLY;
	AUTO(closep)
	int file = openat(capture, ARCHIVE_FILE, flags | O_CLOEXEC, 0600);

	if (file < 0)
		return err_sys(e, "open the archive of the sandbox's files");
	return archive_start_folder(ctx, link, way, NULL, file, on_done, owner,
				    out, e);
}
