#include "builder/recipe.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "recipe_files.h"

#define STATUS_NOT_FOUND 127

static const struct recipe {
	const char *name, *script;
	struct service_terms service;
} recipes[] = {
	{TEMPLATE_BASE, "./base.sh"},
	{TEMPLATE_INTERPRETER,
	 "./code-interpreter-v1.sh",
	 {TEMPLATE_INTERPRETER_START}},
};

static const struct {
	const char *path, *text;
} files[] = {RECIPE_FILES};

static const struct recipe *find(const char *name)
{
	struct slice rest = slice_str(name), bare = slice_cut(&rest, ':');

	for (size_t i = 0; i < ARRAY_LEN(recipes); i++)
		if (!slice_has(rest, '/') &&
		    slice_eq(bare, slice_str(recipes[i].name)))
			return &recipes[i];
	return NULL;
}

bool recipe_exists(const char *name)
{
	return find(name) != NULL;
}

static int lay_out(int folder, struct err *e)
{
	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		const char *path = files[i].path;

		for (const char *end = path;
		     (end = strchr(end + 1, '/')) != NULL;) {
			AUTO(freep)
			char *above =
				xasprintf("%.*s", (int)(end - path), path);

			if (mkdirat(folder, above, 0755) < 0 && errno != EEXIST)
				return err_sys(e, "write out the recipe");
		}
		if (file_write(folder, path, slice_str(files[i].text), 0644,
			       e) < 0)
			return -1;
	}
	return 0;
}

/* The recipe is ours and apt is the operator's, so it keeps the environment. */
static NORETURN void run_recipe(int folder, const char *name, int output)
{
	const char *size =
		slice_ends(slice_str(name), S(":slim")) ? "slim" : "full";

	/* On this signal mmdebstrap removes what it has made so far. */
	if (prctl(PR_SET_PDEATHSIG, (long)SIGTERM) == 0 &&
	    signal(SIGPIPE, SIG_DFL) != SIG_ERR && fchdir(folder) == 0 &&
	    dup2(output, STDOUT_FILENO) >= 0)
		execl("/bin/sh", "sh", find(name)->script, size, NULL);
	_exit(1);
}

static int make_root(struct draft *draft, const char *name,
		     char layer[static DIGEST_SIZE], struct err *e)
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
		run_recipe(draft_scratch(draft), name, theirs);
	closep(&theirs);

	int result = draft_put(draft, ours, NULL, layer, e);
	closep(&ours);
	if (waitpid(pid, &status, 0) < 0)
		return err_sys(e, "wait for the recipe");
	if (result < 0 || status == 0)
		return result;
	if (WIFEXITED(status) && WEXITSTATUS(status) == STATUS_NOT_FOUND)
		return err_set(e, ERR_NOT_FOUND,
			       "%s is made by mmdebstrap; install that package",
			       name);
	return err_set(
		e, ERR_FAILED, "mmdebstrap failed%s",
		geteuid() == 0
			? ""
			: "; without root it needs the package uidmap, and ids for you in /etc/subuid and /etc/subgid");
}

int recipe_build(struct draft *draft, const char *name, struct template **out,
		 struct err *e)
{
	struct manifest m = {.service = find(name)->service};
	char layer[DIGEST_SIZE];

	if (draft_check_name(name, e) < 0 ||
	    lay_out(draft_scratch(draft), e) < 0 ||
	    make_root(draft, name, layer, e) < 0 ||
	    manifest_add_layer(&m, layer, e) < 0)
		return -1;
	return draft_commit(draft, &m, name, out, e);
}
