#include "builder/kernel/apt.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/home.h"
#include "base/log.h"
#include "base/mem.h"

/* Debian 12 has 6.12 beside its own 6.1; the newest name wins. */
#define PACKAGES "^linux-image-[0-9].*-cloud-amd64$"
#define NAME_SIZE 128

/* Root's apt would hand over to a user who cannot enter the state folder. */
#define SHARED_INDEX "APT::Sandbox::User \"root\";\n"
#define OWN_INDEX                                                              \
	SHARED_INDEX "Dir::State::lists \"./lists/\";\n"                       \
		     "Dir::Cache \"./lists/\";\n"

/* Runs argv in the scratch folder. Its output goes to the file "output". */
static int run(int scratch, const char *const argv[], struct err *e)
{
	posix_spawn_file_actions_t plan;
	pid_t pid = -1;
	int status = 0;

	REQUIRE(posix_spawn_file_actions_init(&plan) == 0 &&
		posix_spawn_file_actions_addfchdir_np(&plan, scratch) == 0 &&
		posix_spawn_file_actions_addopen(&plan, STDOUT_FILENO, "output",
						 O_WRONLY | O_CREAT | O_TRUNC,
						 0600) == 0);
	int failure = posix_spawnp(&pid, argv[0], &plan, NULL,
				   (char *const *)argv, environ);
	posix_spawn_file_actions_destroy(&plan);
	errno = failure;
	if (failure != 0 || waitpid(pid, &status, 0) < 0)
		return err_sys(e, "run %s", argv[0]);
	if (status != 0)
		return err_set(e, ERR_FAILED, "%s %s failed", argv[0], argv[1]);
	return 0;
}

static int find_newest(int scratch, char newest[static NAME_SIZE],
		       struct err *e)
{
	const char *const argv[] = {"apt-cache",    "search", "-c", "apt.conf",
				    "--names-only", PACKAGES, NULL};
	AUTO(buf_fini) struct buf found = buf_new(MIB);

	if (run(scratch, argv, e) < 0 ||
	    file_read(scratch, "output", &found, e) < 0)
		return -1;
	newest[0] = '\0';
	for (struct slice rest = buf_slice(&found); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');
		struct slice word = slice_cut(&line, ' ');
		char name[NAME_SIZE];

		/*
		 * The search also finds what merely provides such a name. And
		 * 6.12-cloud, which is empty, sorts before 6.12.1-cloud.
		 */
		if (slice_ends(word, S("-cloud-amd64")) &&
		    slice_to_str(word, name, sizeof(name)) &&
		    strverscmp(name, newest) > 0)
			memcpy(newest, name, strlen(name) + 1);
	}
	if (newest[0] == '\0')
		return err_set(e, ERR_NOT_FOUND,
			       "apt knows no linux-image-*-cloud-amd64");
	return 0;
}

static int is_package(const struct dirent *entry)
{
	return slice_ends(slice_str(entry->d_name), S(".deb"));
}

static int read_package(int scratch, struct buf *out, struct err *e)
{
	struct dirent **found = NULL;
	int n = scandirat(scratch, ".", &found, is_package, NULL);
	int result = n == 1 ? file_read(scratch, found[0]->d_name, out, e)
			    : err_set(e, ERR_FAILED, "apt left no package");

	for (int i = 0; i < n; i++)
		free(found[i]);
	free(found);
	return result;
}

static int download(int scratch, struct buf *out, struct err *e)
{
	char name[NAME_SIZE];
	const char *const argv[] = {"apt-get",	"download", "-c",
				    "apt.conf", name,	    NULL};

	if (find_newest(scratch, name, e) < 0)
		return -1;
	log_say("downloading %s", name);
	if (run(scratch, argv, e) < 0)
		return -1;
	return read_package(scratch, out, e);
}

/* The machine's index may be missing or stale, and is not ours to change. */
static int make_own_index(int scratch, struct err *e)
{
	const char *const argv[] = {"apt-get", "update", "-c", "apt.conf",
				    NULL};
	AUTO(closep) int lists = home_subfolder(scratch, "lists", e);

	if (lists < 0 ||
	    file_write(scratch, "apt.conf", S(OWN_INDEX), 0600, e) < 0)
		return -1;
	log_say("fetching a fresh package index");
	return run(scratch, argv, e);
}

int apt_fetch_kernel(int scratch, struct buf *out, struct err *e)
{
	if (file_write(scratch, "apt.conf", S(SHARED_INDEX), 0600, e) < 0)
		return -1;
	if (download(scratch, out, e) == 0)
		return 0;
	if (e->sys == ENOENT || make_own_index(scratch, e) < 0)
		return -1;
	return download(scratch, out, e);
}
