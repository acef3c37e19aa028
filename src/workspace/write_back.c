#include "workspace/write_back.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "runtime/cell.h"
#include "runtime/view.h"
#include "sandbox/vault.h"
#include "workspace/apply.h"
#include "workspace/ext4.h"
#include "workspace/pack.h"

#define HELD_DRAFT RECORD_HELD ".new"
#define EMPTY "empty"

struct reading {
	const char *id;
	int out;
	int disk; /* or -1, and the changes are the root */
};

static int read_changes(void *arg)
{
	const struct reading *r = arg;
	struct err e;

	if ((r->disk >= 0 ? ext4_pack_view(r->disk, r->id, r->out, &e)
			  : pack_changes(AT_FDCWD, r->out, &e)) == 0)
		return 0;
	if (e.sys != EPIPE)
		log_say("read the workspace's changes: %s", e.text);
	return 1;
}

static int start_reader(const struct record *r, int out, struct cell *cell,
			struct err *e)
{
	AUTO(closep) int root = -1;
	AUTO(closep) int disk = -1;
	struct ids ids = {0};

	if (r->terms.by_copy) {
		const struct runtime_shape shape = {
			.tenant = VAULT_TENANT_DEFAULT,
			.machine.home = r->home};

		disk = openat(r->fd, WORKSPACE_DISK, O_RDONLY | O_CLOEXEC);
		if (disk < 0)
			return err_sys(e, "open the sandbox's disk");
		/* A folder that has been removed takes no new files. */
		if ((root = home_subfolder(r->fd, EMPTY, e)) < 0 ||
		    ids_for_vmm(&shape, &ids, e) < 0)
			return -1;
		if (fchmod(root, 0555) < 0 ||
		    unlinkat(r->fd, EMPTY, AT_REMOVEDIR) < 0)
			return err_sys(e, "make an empty root");
	} else {
		root = openat(r->fd, VIEW_UPPER, O_PATH | DIR_OPEN);
		if (root < 0)
			return err_sys(e, "open the sandbox's changes");
		if (ids_for_volume(r->home, VAULT_TENANT_DEFAULT, &ids, e) < 0)
			return -1;
	}

	struct reading reading = {r->id, out, disk};
	const int fds[] = {out, disk};
	return cell_start(cell, &ids, root,
			  &(struct cell_job){read_changes, &reading, fds,
					     disk >= 0 ? 2 : 1},
			  e);
}

static int apply_changes(void *arg)
{
	struct apply_order *order = arg;
	struct survey *survey = order->filter->survey;
	AUTO(summary_fini) struct summary summary = summary_new();
	struct err e;

	survey->jailed = true;
	order->root = open("/", O_PATH | O_CLOEXEC);

	int result = apply(order, &summary, &e);
	summary_say(&summary, survey->terms->path, order->id);
	if (result < 0)
		log_say("%s", e.text);
	return result < 0 || summary.counts[OUTCOME_FAILED] > 0;
}

/* Root writes as the folder's owner. */
static struct ids writer_ids(const struct stat *st)
{
	struct ids ids = {IDS_OWN, .count = 1, .host_uid = geteuid(),
			  .host_gid = getegid()};

	ids.user = ids.first = RUNTIME_USER_UID;
	if (ids.host_uid == 0 &&
	    (st->st_uid != 0 || st->st_gid != ids.host_gid)) {
		ids.kind = IDS_FOREIGN;
		ids.host_uid = st->st_uid;
		ids.host_gid = st->st_gid;
	}
	return ids;
}

static int read_masked(struct record *r, struct strings *out, struct err *e)
{
	AUTO(buf_fini) struct buf bytes = buf_new(RECORD_MASKED_MAX);

	if (file_read(r->fd, RECORD_MASKED, &bytes, e) < 0)
		return -1;
	for (struct slice rest = buf_slice(&bytes); rest.len > 0;)
		strings_add(out, &r->arena, slice_cut(&rest, '\0'));
	return 0;
}

static int open_target(struct record *r, const char *elsewhere, struct stat *st,
		       struct err *e)
{
	char real[PATH_MAX];

	if (elsewhere != NULL && realpath(elsewhere, real) == NULL)
		return err_sys(e, "%s", elsewhere);
	if (elsewhere != NULL)
		r->terms.path = arena_str(&r->arena, slice_str(real));

	AUTO(closep) int root = open(r->terms.path, O_PATH | DIR_OPEN);
	bool is_there = root >= 0 && fstat(root, st) == 0;
	if (!is_there && (elsewhere != NULL || errno != ENOENT))
		return err_sys(e, "%s", r->terms.path);
	if (elsewhere == NULL && (!is_there || st->st_ino != r->terms.inode))
		return err_set(
			e, ERR_NOT_FOUND,
			"%s is not the folder that it was; name a folder with `airlock workspace apply %s --to DIR`",
			r->terms.path, r->id);
	return TAKE_FD(root);
}

static int open_held(const struct record *r, struct err *e)
{
	int fd = openat(r->fd, HELD_DRAFT,
			O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	return fd < 0 ? err_sys(e, "make a file in the state folder") : fd;
}

static int keep_held(const struct record *r, int held, struct err *e)
{
	bool is_empty = lseek(held, 0, SEEK_END) == 0;

	if ((!is_empty && fsync(held) < 0) ||
	    renameat(r->fd, HELD_DRAFT, r->fd, RECORD_HELD) < 0 ||
	    (is_empty ? unlinkat(r->fd, RECORD_HELD, 0) : fsync(r->fd)) < 0)
		return err_sys(e, "keep what was held back");
	return 0;
}

/* The ledger says nothing about another folder, where nothing is replaced. */
static int open_ledger(struct record *r, const struct stat *st, struct err *e)
{
	if (st->st_ino != r->terms.inode) {
		r->terms.started_ns = 0;
		return record_scratch(r, e);
	}

	int fd = openat(r->fd, RECORD_LEDGER,
			O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	return fd < 0 ? err_sys(e, "open the ledger") : fd;
}

static int run_cells(const struct record *r, struct apply_order *order,
		     const struct ids *ids, struct err *e)
{
	AUTO(cell_fini) struct cell reader = CELL_NONE;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_sys(e, "make a pipe");

	int status = start_reader(r, ends[1], &reader, e);
	const int fds[] = {ends[0], order->scratch, order->ledger, order->held};
	order->changes = ends[0];
	closep(&ends[1]);
	if (status == 0)
		status = cell_run(ids, order->root,
				  &(struct cell_job){apply_changes, order, fds,
						     ARRAY_LEN(fds)},
				  e);
	closep(&ends[0]);
	if (status < 0 || cell_wait(&reader, e) < 0)
		return -1;
	return status == 0 ? 0
			   : err_set(e, ERR_FAILED,
				     "not every change was written back");
}

int write_back(struct record *r, const char *elsewhere, struct err *e)
{
	AUTO(closep) int root = -1;
	AUTO(closep) int scratch = -1;
	AUTO(closep) int ledger = -1;
	AUTO(closep) int held = -1;
	struct survey survey = {&r->terms, &r->arena};
	struct filter filter = {&survey};
	struct stat st;

	if ((root = open_target(r, elsewhere, &st, e)) < 0 ||
	    read_masked(r, &filter.masked, e) < 0 ||
	    (scratch = record_scratch(r, e)) < 0 ||
	    (ledger = open_ledger(r, &st, e)) < 0 ||
	    (held = open_held(r, e)) < 0)
		return -1;
	/* Afresh: the user may have installed hooks meanwhile. */
	survey_workspace(&survey, NULL);

	struct apply_order order = {
		r->id, r->terms.started_ns, &filter, root, -1, scratch, ledger,
		held};
	const struct ids ids = writer_ids(&st);
	return run_cells(r, &order, &ids, e) < 0 ? -1 : keep_held(r, held, e);
}

static int hold_everything(const struct record *r, struct err *e)
{
	AUTO(cell_fini) struct cell reader = CELL_NONE;
	AUTO(closep) int held = open_held(r, e);

	if (held < 0 || start_reader(r, held, &reader, e) < 0)
		return -1;

	int status = cell_wait(&reader, e);
	if (status > 0)
		return err_set(e, ERR_FAILED, "its changes could not be read");
	return status < 0 ? -1 : keep_held(r, held, e);
}

static int settle(struct record *r, const char *elsewhere, struct err *e)
{
	if (record_is_finished(r) || !workspace_outlasts(&r->terms))
		return 0;
	/* The keeper removes it just before the first command. */
	if (renameat(r->fd, WORKSPACE_CARRIED, r->fd, RECORD_HELD) == 0)
		return 0;
	if (errno != ENOENT)
		return err_sys(e, "keep what was held back");
	if (!record_has(r, WORKSPACE_SOCKET))
		return 0;
	return r->terms.mode == WORKSPACE_DISCARD ? hold_everything(r, e)
						  : write_back(r, elsewhere, e);
}

int write_back_last(struct record *r, const char *elsewhere, struct err *e)
{
	return settle(r, elsewhere, e) < 0 ? -1 : record_finish(r, e);
}
