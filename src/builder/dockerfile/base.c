#include "builder/dockerfile/base.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base_recipe.h"

#define STATUS_NOT_FOUND 127

bool base_is_named(const char *name)
{
	struct slice rest = slice_str(name);

	return !slice_has(rest, '/') &&
	       slice_eq(slice_cut(&rest, ':'), S("base"));
}

/* The recipe is ours and apt is the operator's, so it keeps the environment. */
static NORETURN void run_recipe(int output)
{
	/* On this signal mmdebstrap removes what it has made so far. */
	if (prctl(PR_SET_PDEATHSIG, (long)SIGTERM) == 0 &&
	    signal(SIGPIPE, SIG_DFL) != SIG_ERR && chdir("/") == 0 &&
	    dup2(output, STDOUT_FILENO) >= 0)
		execl("/bin/sh", "sh", "-c", BASE_RECIPE, "airlock", NULL);
	_exit(1);
}

static int make_root(struct draft *draft, char layer[static DIGEST_SIZE],
		     struct err *e)
{
	int ends[2], status;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_sys(e, "make a pipe");
	AUTO(closep) int ours = ends[0];
	AUTO(closep) int theirs = ends[1];

	pid_t pid = fork();
	if (pid < 0)
		return err_sys(e, "start the recipe");
	if (pid == 0)
		run_recipe(theirs);
	closep(&theirs);

	int result = draft_put(draft, ours, NULL, layer, e);
	closep(&ours);
	if (waitpid(pid, &status, 0) < 0)
		return err_sys(e, "wait for the recipe");
	if (result < 0 || status == 0)
		return result;
	if (WIFEXITED(status) && WEXITSTATUS(status) == STATUS_NOT_FOUND)
		return err_set(
			e, ERR_NOT_FOUND,
			"base is made by mmdebstrap; install that package");
	return err_set(
		e, ERR_FAILED, "mmdebstrap failed%s",
		geteuid() == 0
			? ""
			: "; without root it needs the package uidmap, and ids for you in /etc/subuid and /etc/subgid");
}

int base_build(struct draft *draft, const char *name, struct template **out,
	       struct err *e)
{
	struct manifest m = {0};
	char layer[DIGEST_SIZE];

	if (draft_check_name(name, e) < 0 || make_root(draft, layer, e) < 0 ||
	    manifest_add_layer(&m, layer, e) < 0)
		return -1;
	return draft_commit(draft, &m, name, out, e);
}
