/* airlock kept list, airlock kept rm */
#include "sandbox/kept.h"

#include <unistd.h>

#include "base/dir.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/commands.h"

#define LISTING_MAX (16 * MIB)
/* A sandbox takes a moment to end after its last terminal is killed. */
#define LOCK_TRIES 100
#define LOCK_PAUSE_US 10000

static bool is_running(const struct kept *k)
{
	AUTO(folder_close) struct folder last = {.fd = -1};
	struct err ignored;

	return folder_find(k->home->fd, k->name, &last, &ignored) == 0 &&
	       folder_is_held(&last);
}

static void write_row(const struct home *home, const char *name,
		      struct buf *out)
{
	AUTO(kept_close) struct kept k = {home, name, .fd = -1};
	struct kept_record r;
	struct err e;

	if (kept_open(&k, false, &e) < 0)
		return;
	if (kept_read(&k, &r, &e) < 0) {
		buf_printf(out, "%-20s  %s\n", name,
			   e.code == ERR_NOT_FOUND ? "new" : "damaged");
		return;
	}
	buf_printf(out, "%-20s  %-7s  ", name,
		   is_running(&k) ? "running" : "stopped");
	text_printable(out, slice_str(r.runtime));
	buf_str(out, "  ");
	text_printable(out, slice_str(r.template));
	buf_u8(out, '\n');
}

static int list(UNUSED const struct cli_args *args, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(buf_fini) struct buf text = buf_new(LISTING_MAX);
	struct dirent **names = NULL;

	if (home_open(&home, e) < 0)
		return -1;
	int count = scandirat(home.fd, KEPT_SHELF, &names, NULL, alphasort);
	for (int i = 0; i < count; i++) {
		write_row(&home, names[i]->d_name, &text);
		free(names[i]);
	}
	free(names);
	return cli_print(&text, e);
}

static int remove_one(const struct home *home, const char *name, struct err *e)
{
	for (int i = 0; i < LOCK_TRIES; i++) {
		AUTO(kept_close) struct kept k = {home, name, .fd = -1};

		if (kept_open(&k, false, e) < 0)
			return -1;
		if (kept_lock(&k))
			return kept_remove(&k, e);
		usleep(LOCK_PAUSE_US);
	}
	return err_set(e, ERR_UNAVAILABLE,
		       "sandbox %s is running; end its commands first", name);
}

static int rm(const struct cli_args *args, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	int status = 0;

	if (home_open(&home, e) < 0)
		return -1;
	for (size_t i = 0; i < args->operands.count; i++) {
		if (remove_one(&home, args->operands.items[i], e) < 0) {
			log_say("%s", e->text);
			status = 1;
		}
	}
	return status;
}

const struct cli_command kept_list_command = {
	.name = "kept list",
	.summary = "List the sandboxes that `airlock run --name` keeps",
	.details =
		"A line for each: its name, whether it runs, its runtime and its template.",
	.run = list,
};

const struct cli_command kept_rm_command = {
	.name = "kept rm",
	.operands = "NAME...",
	.summary = "Delete a kept sandbox's files",
	.details =
		"It must not be running. Its workspace and its mounts are left as they are.",
	.min_operands = 1,
	.max_operands = CLI_UNLIMITED,
	.run = rm,
};
