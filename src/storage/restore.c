/* airlock store restore */
#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/home.h"
#include "base/log.h"
#include "runtime/subids.h"
#include "storage/bale.h"
#include "storage/commands.h"
#include "wire/vault.h"

#define STAGE "restore.part"

struct restoring {
	int fd, stage;
	bool keeps_owners;
};

/* ERR_LIMIT if all is there, but for some owners or attributes. */
static int unpack(void *arg, struct err *e)
{
	const struct restoring *r = arg;
	uint64_t flawed = 0;

	if (fchdir(r->stage) < 0)
		return err_sys(e, "enter " STAGE);
	if (bale_unpack(r->fd, r->keeps_owners, &flawed, e) < 0) {
		e->code = ERR_FAILED;
		return -1;
	}
	if (flawed > 0)
		return err_set(e, ERR_LIMIT,
			       "%ju files lack their owner or an attribute",
			       flawed);
	return 0;
}

static int check_owners(enum bale_owners theirs, struct err *e)
{
	enum bale_owners ours = bale_our_owners();

	if (theirs == ours || (theirs == BALE_OWN_ID && ours != BALE_HOST_IDS))
		return 0;
	return err_set(
		e, ERR_INVALID,
		"it was made by %s, and only such a user can restore its files' owners",
		theirs == BALE_HOST_IDS ? "root"
		: theirs == BALE_SANDBOX_IDS
			? "an ordinary user with subordinate ids"
			: "an ordinary user");
}

static int check_empty(const struct home *home, struct err *e)
{
	AUTO(closedirp) DIR *all = dir_list(home->fd, ".");

	if (all == NULL || flock(home->fd, LOCK_EX | LOCK_NB) < 0)
		return err_sys(e, "lock %s", home->path);
	for (const char *name; (name = dir_next(all)) != NULL;)
		if (strcmp(name, STAGE) != 0 && strcmp(name, "lost+found") != 0)
			return err_set(
				e, ERR_INVALID,
				"%s is not empty; move it away, or set AIRLOCK_HOME to a new folder",
				home->path);
	return 0;
}

static int bring_up(const struct home *home, int stage, struct err *e)
{
	AUTO(closedirp) DIR *all = dir_list(stage, ".");

	if (all == NULL || syncfs(stage) < 0)
		return err_sys(e, "sync %s", home->path);
	for (const char *name; (name = dir_next(all)) != NULL;)
		if (renameat(stage, name, home->fd, name) < 0)
			return err_sys(e, "put %s in place", name);
	if (unlinkat(home->fd, STAGE, AT_REMOVEDIR) < 0 || fsync(home->fd) < 0)
		return err_sys(e, "sync %s", home->path);
	return 0;
}

static int restore(const struct cli_args *args, struct err *e)
{
	const char *path = args->operands.items[0];
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(closep) int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	enum bale_owners owners = 0;
	struct err why;

	if (fd < 0)
		return err_sys(e, "open %s", path);
	if (home_open(&home, e) < 0 || check_empty(&home, e) < 0 ||
	    subids_remove(home.fd, STAGE, e) < 0)
		return -1;
	if (bale_verify(fd, &owners, e) < 0 || check_owners(owners, e) < 0)
		return err_wrap(e, "%s", path);
	umask(077);

	AUTO(closep) int stage = home_subfolder(home.fd, STAGE, e);
	struct restoring r = {fd, stage, owners != BALE_OWN_ID};
	int status = stage < 0 ? -1 : 0;

	if (status == 0 && bale_run(unpack, &r, e) < 0)
		status = e->code == ERR_LIMIT ? EXIT_INCOMPLETE : -1;
	if (status == EXIT_INCOMPLETE)
		log_say("%s", e->text);
	if (status < 0) {
		if (subids_remove(home.fd, STAGE, &why) < 0)
			log_say("%s", why.text);
		return err_wrap(e, "%s", path);
	}
	if (bring_up(&home, stage, e) < 0)
		return -1;
	if (faccessat(home.fd, VAULT_FOLDER, F_OK, 0) == 0 &&
	    faccessat(home.fd, VAULT_FOLDER "/master.key", F_OK, 0) < 0)
		log_say("unless master_key_file names the master key, copy it to %s/" VAULT_FOLDER
			"/master.key",
			home.path);
	return status;
}

const struct cli_command store_restore_command = {
	.name = "store restore",
	.operands = "FILE",
	.summary = "Fill an empty state folder from a backup",
	.details =
		"The whole file is checked for damage first. It holds settings and keys to the\n"
		"API, so restore only one that you trust. The status is 3 if some files lack an\n"
		"owner or an attribute.",
	.min_operands = 1,
	.max_operands = 1,
	.run = restore,
};
