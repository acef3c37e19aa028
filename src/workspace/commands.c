#include "workspace/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/text.h"
#include "workspace/held.h"
#include "workspace/write_back.h"

#define LISTING_MAX (16 * MIB)
#define STILL_MS 120000
/* A keeper that was killed takes a moment to go. */
#define DYING_TRIES 200
#define DYING_PAUSE_US 10000

static const char *state_of(const struct record *r)
{
	if (record_is_running(r))
		return "running";
	return record_is_finished(r) ? "held" : "unwritten";
}

static void write_row(void *arg, struct record *r)
{
	struct buf *out = arg;

	if (!record_is_running(r) && !workspace_outlasts(&r->terms))
		return;
	buf_printf(out, "%s  %-9s  %-12s  ", r->id, state_of(r),
		   r->terms.name != NULL ? r->terms.name : "-");
	text_printable(out, slice_str(r->terms.path));
	buf_u8(out, '\n');
}

static int list(UNUSED const struct cli_args *args, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(buf_fini) struct buf text = buf_new(LISTING_MAX);

	if (home_open(&home, e) < 0)
		return -1;
	record_each(&home, write_row, &text);
	return cli_print(&text, e);
}

static int find(const struct cli_args *args, struct home *home,
		struct record *r, struct err *e)
{
	const char *word =
		args->operands.count > 0 ? args->operands.items[0] : "latest";

	return home_open(home, e) < 0 ? -1 : record_find(r, home, word, e);
}

/* Returns a socket, until whose end the sandbox stands still. */
static int have_stand_still(const struct record *r, struct err *e)
{
	AUTO(closep) int keeper = home_connect(r->fd, WORKSPACE_SOCKET, e);
	struct pollfd answer = {keeper, POLLIN};
	char byte = 0;

	if (keeper >= 0 && poll(&answer, 1, STILL_MS) == 1 &&
	    read(keeper, &byte, 1) == 1)
		return TAKE_FD(keeper);
	return err_set(e, ERR_UNAVAILABLE,
		       "sandbox %s is starting or ending; try again", r->id);
}

static bool ends_soon(const struct record *r)
{
	for (int i = 0; i < DYING_TRIES && record_is_running(r); i++)
		usleep(DYING_PAUSE_US);
	return !record_is_running(r);
}

static int apply_now(const struct cli_args *args, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(record_close) struct record r = RECORD_NONE;
	const char *elsewhere = cli_value(args, "to");

	if (find(args, &home, &r, e) < 0 || record_lock(&r, true, e) < 0)
		return -1;
	if (r.terms.mode != WORKSPACE_WRITE_BACK)
		return err_set(
			e, ERR_DENIED,
			"the workspace of %s is :ro or :discard, and is never written back",
			r.id);
	if (record_is_finished(&r))
		log_say("sandbox %s has nothing more to write back", r.id);
	if (record_is_running(&r)) {
		AUTO(closep) int still = have_stand_still(&r, e);

		if (still >= 0)
			return write_back(&r, elsewhere, e);
		if (!ends_soon(&r))
			return -1;
	}
	return write_back_last(&r, elsewhere, e);
}

static int held(const struct cli_args *args, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(record_close) struct record r = RECORD_NONE;
	AUTO(closep) int archive = -1;
	AUTO(closep) int scratch = -1;

	if (find(args, &home, &r, e) < 0 ||
	    (scratch = record_scratch(&r, e)) < 0)
		return -1;
	archive = openat(r.fd, RECORD_HELD, O_RDONLY | O_CLOEXEC);
	if (archive < 0)
		return errno == ENOENT
			       ? err_set(e, ERR_NOT_FOUND,
					 "no file of sandbox %s is held back",
					 r.id)
			       : err_sys(e, "open what was held back");
	return held_show(archive, scratch,
			 args->operands.count > 1 ? args->operands.items[1]
						  : NULL,
			 isatty(STDOUT_FILENO), e);
}

static int discard(const struct cli_args *args, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(record_close) struct record r = RECORD_NONE;

	if (find(args, &home, &r, e) < 0)
		return -1;
	if (!ends_soon(&r))
		return err_set(e, ERR_UNAVAILABLE,
			       "sandbox %s is running; end its commands first",
			       r.id);
	return record_lock(&r, true, e) < 0 ? -1 : record_remove(&r, e);
}

const struct cli_command workspace_list_command = {
	.name = "workspace list",
	.summary = "List the workspaces that have changes in the state folder",
	.details =
		"A line for each: its sandbox, its state, its name and its folder.\n"
		"\n"
		"  running    its sandbox runs\n"
		"  unwritten  its sandbox ended without a whole write-back\n"
		"  held       all but what was held back has been written",
	.run = list,
};

const struct cli_command workspace_apply_command = {
	.name = "workspace apply",
	.operands = "[SANDBOX]",
	.summary = "Write a workspace's changes back now",
	.details =
		"SANDBOX is a name or an id, by default the latest with a workspace. One that\n"
		"runs stands still meanwhile, and then goes on.",
	.options =
		(const struct cli_option[]){
			{"to", "DIR",
			 "Write to this folder instead, as after a move"},
			{0},
		},
	.max_operands = 1,
	.run = apply_now,
};

const struct cli_command workspace_held_command = {
	.name = "workspace held",
	.operands = "[SANDBOX [PATH]]",
	.summary = "List what a write-back held back, or print one such file",
	.max_operands = 2,
	.run = held,
};

const struct cli_command workspace_discard_command = {
	.name = "workspace discard",
	.operands = "SANDBOX",
	.summary = "Delete an ended sandbox's unwritten and held changes",
	.min_operands = 1,
	.max_operands = 1,
	.run = discard,
};
