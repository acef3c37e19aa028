#include "snapshot/serve.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/jail.h"
#include "base/log.h"
#include "crypto/crypto.h"
#include "snapshot/verbs.h"
#include "wire/snapshot.h"

struct call {
	char home[PATH_MAX], key_file[PATH_MAX], tenant[VAULT_NAME_LEN + 1];
	char id[PATH_MAX], other[PATH_MAX];
	uint8_t verb;
	struct depot depot;
	struct buf answer;
};

int serve_enter(struct depot *d, const struct vault_access *access, bool unlock,
		struct err *e)
{
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
	    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0)
		return err_sys(e, "turn off core dumps");
	signal(SIGXFSZ, SIG_IGN); /* an error to report, like a full disk */
	if (depot_open(d, access->home, access->tenant, e) < 0)
		return -1;
	if (unlock) {
		crypto_init();
		if (depot_ask_vault(d, access, e) < 0)
			return -1;
	}
	return jail_enter_daemon(e);
}

static int answer_info(struct call *c, const struct snapshot_info *info)
{
	buf_be64(&c->answer, info->size_bytes);
	buf_be64(&c->answer, info->stored_bytes);
	buf_u8(&c->answer, info->was_whole);
	return 0;
}

static int do_save(struct call *c, struct err *e)
{
	struct snapshot_info info;

	if (depot_save(&c->depot, c->id, c->other, SNAPSHOT_FD_FOLDER, &info,
		       e) < 0)
		return -1;
	return answer_info(c, &info);
}

static int do_load(struct call *c, struct err *e)
{
	struct snapshot_info info;

	if (depot_load(&c->depot, c->id, c->other, SNAPSHOT_FD_FOLDER, &info,
		       e) < 0)
		return -1;
	return answer_info(c, &info);
}

static int do_stat(struct call *c, struct err *e)
{
	struct snapshot_info info;

	if (depot_stat(&c->depot, c->id, &info, e) < 0)
		return -1;
	return answer_info(c, &info);
}

static int do_remove(struct call *c, struct err *e)
{
	return depot_remove(&c->depot, c->id, e);
}

static int on_listed(void *arg, const struct blob_listed *b, struct err *e)
{
	struct buf *out = arg;

	buf_str8(out, slice_str(b->name));
	buf_be64(out, b->written_ns / 1000000);
	return out->bad ? err_set(e, ERR_FAILED, "too many snapshots to list")
			: 0;
}

static int do_list(struct call *c, struct err *e)
{
	return depot_list(&c->depot, on_listed, &c->answer, e);
}

static int do_collect(struct call *c, struct err *e)
{
	struct snapshot_collected result;

	if (depot_collect(&c->depot, c->other[0] != '\0', &result, e) < 0)
		return -1;
	buf_be64(&c->answer, result.freed_bytes);
	buf_be64(&c->answer, result.busy);
	return 0;
}

static const struct {
	int (*serve)(struct call *c, struct err *e);
	bool needs_key;
} verbs[] = {
	[SNAPSHOT_SAVE] = {do_save, true},
	[SNAPSHOT_LOAD] = {do_load, true},
	[SNAPSHOT_STAT] = {do_stat, true},
	[SNAPSHOT_REMOVE] = {do_remove, false},
	[SNAPSHOT_LIST] = {do_list, false},
	[SNAPSHOT_COLLECT] = {do_collect, true},
};

#define READ_TEXT(r, field) slice_to_str(rd_str16(r), field, sizeof(field))

static int read_request(struct call *c, struct err *e)
{
	AUTO(buf_fini) struct buf request = buf_new(SNAPSHOT_REQUEST_MAX);

	if (lseek(SNAPSHOT_FD_CALL, 0, SEEK_SET) < 0)
		return err_sys(e, "read the request");
	if (fd_read_all(SNAPSHOT_FD_CALL, &request, e) < 0)
		return -1;

	struct reader r = rd_new(buf_slice(&request));
	uint32_t protocol = rd_be32(&r);
	if (protocol != SNAPSHOT_PROTOCOL)
		return err_set(e, ERR_FAILED,
			       SNAPSHOT_PROGRAM " speaks protocol %d, not %u",
			       SNAPSHOT_PROTOCOL, protocol);
	c->verb = rd_u8(&r);
	if (!READ_TEXT(&r, c->home) || !READ_TEXT(&r, c->key_file) ||
	    !READ_TEXT(&r, c->tenant) || !READ_TEXT(&r, c->id) ||
	    !READ_TEXT(&r, c->other) || !rd_done(&r) ||
	    c->verb >= ARRAY_LEN(verbs) || verbs[c->verb].serve == NULL)
		return err_set(e, ERR_FAILED,
			       SNAPSHOT_PROGRAM " got a malformed request");
	return 0;
}

static int serve(struct call *c, struct err *e)
{
	struct vault_access access = {c->home, c->key_file, c->tenant};

	if (read_request(c, e) < 0)
		return -1;
	if (serve_enter(&c->depot, &access, verbs[c->verb].needs_key, e) == 0)
		return verbs[c->verb].serve(c, e);
	/* A missing master key must not read as a missing snapshot. */
	e->code = e->sys == ENOSPC || e->sys == EDQUOT ? ERR_LIMIT : ERR_FAILED;
	return -1;
}

static bool die_with(const char *caller_pid)
{
	uint64_t pid = 0;

	return slice_to_u64(slice_str(caller_pid), INT_MAX, &pid) &&
	       prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 &&
	       getppid() == (pid_t)pid;
}

int serve_call(const char *caller_pid)
{
	struct call c = {.answer = buf_new(SNAPSHOT_ANSWER_MAX)};
	int status = EXIT_SUCCESS;
	struct err e;

	if (!die_with(caller_pid))
		return EXIT_FAILURE;
	buf_u8(&c.answer, 0);
	if (serve(&c, &e) < 0) {
		buf_clear(&c.answer);
		buf_u8(&c.answer, 1);
		buf_u8(&c.answer, (uint8_t)e.code);
		buf_be16(&c.answer, (uint16_t)e.sys);
		buf_str16(&c.answer, slice_str(e.text));
	}
	if (fd_write_all(SNAPSHOT_FD_CALL, buf_slice(&c.answer), &e) < 0) {
		log_say(SNAPSHOT_PROGRAM ": %s", e.text);
		status = EXIT_FAILURE;
	}
	depot_fini(&c.depot);
	buf_fini(&c.answer);
	return status;
}
