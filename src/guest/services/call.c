#include "guest/services/call.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/service.h"
#include "wire/volume.h"

static const struct service {
	const char *name;
	size_t nargs; /* at least */
	int (*serve)(char *const *args, struct err *e);
} services[] = {
	{"stat", 1, serve_stat},
	{"list", 2, serve_list},
	{"read", 3, serve_read},
	{"write", 0, serve_write},
	{"mkdir", 2, serve_mkdir},
	{"remove", 2, serve_remove},
	{"rename", 2, serve_rename},
	{"watch", 2, serve_watch},
	{"connect", 1, serve_connect},
	{"journal-start", 1, serve_journal_start},
	{"journal-stop", 0, serve_journal_stop},
	{"journal-read", 3, serve_journal_read},
	{SERVICE_VOLUME, VOLUME_ARGS, serve_volume},
	{SERVICE_ENVD "stat", 1, serve_envd_stat},
	{SERVICE_ENVD "list", 2, serve_envd_list},
	{SERVICE_ENVD "read", 3, serve_envd_read},
	{SERVICE_ENVD "write", 0, serve_envd_write},
	{SERVICE_ENVD "mkdir", 1, serve_envd_mkdir},
	{SERVICE_ENVD "remove", 1, serve_envd_remove},
	{SERVICE_ENVD "rename", 2, serve_envd_rename},
	{SERVICE_ENVD "usage", 0, serve_envd_usage},
	{SERVICE_ENVD "watch", 3, serve_envd_watch},
	{SERVICE_ENVD "watcher-start", 4, serve_envd_watcher_start},
	{SERVICE_ENVD "watcher-read", 1, serve_envd_watcher_read},
	{SERVICE_ENVD "watcher-stop", 1, serve_envd_watcher_stop},
};

uint64_t call_number(const char *arg)
{
	uint64_t n = 0;

	return slice_to_u64(slice_str(arg), UINT64_MAX, &n) ? n : 0;
}

static void say_all(const struct buf *records)
{
	struct err e;

	if (fd_write_all(STDOUT_FILENO, buf_slice(records), &e) < 0)
		_exit(1);
}

void call_say(enum record_type type, struct slice body)
{
	uint8_t room[RECORD_HEAD_LEN + RECORD_BODY_MAX];
	struct buf record = buf_over(room, sizeof(room));

	record_put(&record, type, body);
	say_all(&record);
}

void call_say_size(uint64_t size)
{
	uint8_t room[sizeof(size)];
	struct buf body = buf_over(room, sizeof(room));

	buf_be64(&body, size);
	call_say(RECORD_SIZE, buf_slice(&body));
}

static enum service_fault fault_of(const struct err *e)
{
	static const struct {
		int sys;
		enum service_fault fault;
	} faults[] = {
		{ENOENT, FAULT_MISSING},
		{EACCES, FAULT_DENIED},
		{EPERM, FAULT_DENIED},
		{EROFS, FAULT_DENIED},
		{EEXIST, FAULT_EXISTS},
		{ENOTEMPTY, FAULT_EXISTS},
		{EBUSY, FAULT_EXISTS},
		{ETXTBSY, FAULT_EXISTS},
		{ENOSPC, FAULT_FULL},
		{EDQUOT, FAULT_FULL},
		{EFBIG, FAULT_FULL},
		{ENOMEM, FAULT_FULL},
		{EMFILE, FAULT_FULL},
		{EINVAL, FAULT_INVALID},
		{EISDIR, FAULT_INVALID},
		{ENOTDIR, FAULT_INVALID},
		{ELOOP, FAULT_INVALID},
		{EXDEV, FAULT_INVALID},
		{ENXIO, FAULT_INVALID},
		{ENAMETOOLONG, FAULT_INVALID},
		{ECONNREFUSED, FAULT_UNREACHABLE},
	};

	for (size_t i = 0; i < ARRAY_LEN(faults); i++)
		if (faults[i].sys == e->sys)
			return faults[i].fault;
	if (e->code == ERR_INVALID || e->code == ERR_LIMIT)
		return FAULT_INVALID;
	return e->code == ERR_DENIED ? FAULT_DENIED : FAULT_OTHER;
}

void call_put_end(struct buf *out, const struct err *e)
{
	uint8_t room[1 + sizeof(e->text)];
	struct buf body = buf_over(room, sizeof(room));

	if (e != NULL) {
		buf_u8(&body, (uint8_t)fault_of(e));
		buf_str(&body, e->text);
	}
	record_put(out, e != NULL ? RECORD_FAILED : RECORD_DONE,
		   buf_slice(&body));
}

int call_hear(struct call_input *in, struct record *out, struct err *e)
{
	int got;

	while ((got = record_read(&in->records, &in->unread, out, e)) == 0) {
		ssize_t n = read(in->fd, in->room, sizeof(in->room));

		if (n < 0 && errno != EINTR)
			return err_sys(e, "read a record");
		if (n == 0)
			return err_set(e, ERR_FAILED, "the input ended early");
		in->unread = slice_of(in->room, (size_t)MAX(n, 0));
	}
	return got < 0 ? -1 : 0;
}

void call_input_fini(struct call_input *in)
{
	record_reader_fini(&in->records);
}

static const struct service *find(const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(services); i++)
		if (strcmp(name, services[i].name) == 0)
			return &services[i];
	return NULL;
}

static int dispatch(char *const argv[], struct err *e)
{
	const struct service *service = find(argv[0]);

	for (size_t i = 1; i <= service->nargs; i++)
		if (argv[i] == NULL)
			return err_set(e, ERR_FAILED, "%s lacks an argument",
				       argv[0]);
	return service->serve(argv + 1, e);
}

static int run(char *const argv[])
{
	AUTO(buf_fini) struct buf end = buf_new(RECORD_BODY_MAX);
	struct err e;

	signal(SIGPIPE, SIG_IGN);
	umask(022);
	bool failed = dispatch(argv, &e) < 0;
	call_put_end(&end, failed ? &e : NULL);
	say_all(&end);
	return failed;
}

service_main *service_find(const char *name)
{
	return find(name) != NULL ? run : NULL;
}
