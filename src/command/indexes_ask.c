#include "command/indexes_ask.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "runtime/path.h"
#include "runtime/program.h"
#include "sandbox/install.h"

#define ANSWER_MS 30000
#define REPORT_MAX MIB
#define SEARCH_PATH_MAX (64 * KIB)
#define STATUS_ABSENT 127

/*
 * `pip config list`, without Python's .pth files: one that `pip install -e` has
 * made would have a module of the checkout's imported. No command of pip's
 * gives its defaults; should they move, its settings are still read.
 */
static const char ask_pip[] =
	"import contextlib, importlib.util, runpy, site, sys\n"
	"sys.path += site.getsitepackages() + [site.getusersitepackages()]\n"
	"importlib.util.find_spec('pip') or sys.exit(127)\n"
	"with contextlib.suppress(ImportError, AttributeError):\n"
	" from pip._internal.models.index import PyPI\n"
	" print('default.built-in-url=%r' % PyPI.simple_url)\n"
	" print('default.built-in-files=%r' % PyPI.file_storage_domain)\n"
	"runpy.run_module('pip', run_name='__main__')";

static const struct tool {
	const char *name;
	const char *argv[8];
	void (*read)(struct indexes *list, struct slice report);
} tools[] = {
	{"pip",
	 {"python3", "-I", "-S", "-c", ask_pip, "config", "list"},
	 indexes_read_pip},
	{"npm",
	 {"npm", "config", "list", "--json", "--no-update-notifier",
	  "--logs-max=0"},
	 indexes_read_npm},
	{"apt",
	 {"apt-get", "indextargets", "--no-release-info", "--format",
	  INDEXES_APT_FORMAT, "Created-By: Packages"},
	 indexes_read_apt},
};

/* All that the tools get of our environment, but PATH. npm takes any case. */
static const struct {
	const char *name;
	bool is_path;
} variables[] = {
	{"HOME", true},
	{"XDG_CONFIG_HOME", true},
	{"PIP_CONFIG_FILE", true},
	{"PIP_INDEX_URL"},
	{"PIP_EXTRA_INDEX_URL"},
	{"NPM_CONFIG_USERCONFIG", true},
	{"NPM_CONFIG_GLOBALCONFIG", true},
	{"NPM_CONFIG_REGISTRY"},
	{"APT_CONFIG", true},
};

/* What they read unasked: below a variable's folder, or else the root. */
static const struct {
	const char *variable, *path;
} settings_files[] = {
	{"HOME", ".npmrc"},
	{"HOME", ".config/pip/pip.conf"},
	{"HOME", ".pip/pip.conf"},
	{"XDG_CONFIG_HOME", "pip/pip.conf"},
	{NULL, "etc/pip.conf"},
	{NULL, "etc/xdg/pip/pip.conf"},
	{NULL, "etc/apt/sources.list.d"},
};

static int check_files(const struct strings *avoided, struct err *e)
{
	for (size_t i = 0; i < ARRAY_LEN(settings_files); i++) {
		const char *variable = settings_files[i].variable;
		const char *folder = variable != NULL ? getenv(variable) : "/";

		if (folder == NULL || folder[0] != '/')
			continue;

		AUTO(freep)
		char *path = path_join(folder, settings_files[i].path);

		if (install_is_within(path, avoided))
			return err_set(
				e, ERR_DENIED,
				"a sandbox could have written %s, so it cannot say which hosts to allow; name them with --allow",
				path);
	}
	return 0;
}

static bool is_passed(const char *pair, const struct strings *avoided)
{
	struct slice value = slice_str(pair), name = slice_cut(&value, '=');

	/* `npm run` exports the settings of the checkout's own .npmrc. */
	if (getenv("npm_execpath") != NULL &&
	    slice_starts_nocase(name, S("npm_")))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(variables); i++) {
		if (!slice_eq_nocase(name, slice_str(variables[i].name)))
			continue;
		if (!variables[i].is_path ||
		    (slice_starts(value, S("/")) &&
		     !install_is_within((const char *)value.ptr, avoided)))
			return true;
		log_say("warning: --with packages ignores $%s, which is relative, or where a sandbox can write",
			variables[i].name);
	}
	return false;
}

/* Whichever checkout it belongs to, a project's own bin is not the machine's.
 */
static bool is_trusted(const char *folder, const struct strings *avoided)
{
	AUTO(freep) char *venv = path_join(folder, "../pyvenv.cfg");

	return folder[0] == '/' && strstr(folder, "/node_modules/") == NULL &&
	       access(venv, F_OK) < 0 && !install_is_within(folder, avoided);
}

/* PATH comes first. */
static void make_environment(const struct strings *avoided, struct arena *arena,
			     struct strings *out)
{
	AUTO(buf_fini) struct buf path = buf_new(SEARCH_PATH_MAX);

	buf_str(&path, "PATH=");
	for (struct slice rest = slice_str(getenv("PATH")); rest.len > 0;) {
		const char *folder = arena_str(arena, slice_cut(&rest, ':'));

		if (is_trusted(folder, avoided))
			buf_printf(&path, "%s:", folder);
	}
	buf_str(&path, "/usr/bin:/bin");
	strings_add(out, arena, buf_slice(&path));
	for (char **pair = environ; *pair != NULL; pair++)
		if (is_passed(*pair, avoided))
			strings_add(out, arena, slice_str(*pair));
}

static NORETURN void become(const struct tool *tool, const struct strings *env,
			    const struct strings *avoided, int report)
{
	int null = open("/dev/null", O_RDWR);
	char path[PATH_MAX];

	environ = (char **)env->items;
	if (!program_find(tool->argv[0], path))
		_exit(STATUS_ABSENT);
	/* npm and version managers look for settings in the working folder. */
	if (!install_is_within(path, avoided) && chdir("/") == 0 &&
	    dup2(null, STDIN_FILENO) >= 0 && dup2(report, STDOUT_FILENO) >= 0 &&
	    dup2(null, STDERR_FILENO) >= 0 &&
	    close_range(STDERR_FILENO + 1, ~0U, 0) == 0)
		execvp(tool->argv[0], (char *const *)tool->argv);
	_exit(EXIT_FAILURE);
}

struct question {
	struct child child;
	int report;
};

static void ask(const struct tool *tool, const struct strings *env,
		const struct strings *avoided, struct question *q)
{
	q->report = memfd_create("report", MFD_CLOEXEC);
	q->child = (struct child){q->report >= 0 ? fork() : -1, -1};
	if (q->child.pid == 0)
		become(tool, env, avoided, q->report);
	if (q->child.pid > 0)
		q->child.pidfd = (int)syscall(SYS_pidfd_open, q->child.pid, 0);
}

static void hear(const struct tool *tool, struct question *q,
		 struct indexes *out)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(REPORT_MAX);
	AUTO(closep) int report = q->report;
	struct pollfd exit = {q->child.pidfd, POLLIN};
	struct err ignored;

	if (exit.fd >= 0 && poll(&exit, 1, ANSWER_MS) <= 0)
		child_kill(&q->child);

	int status = child_reap(&q->child);

	if (status == 0 && lseek(report, 0, SEEK_SET) == 0 &&
	    fd_read_all(report, &text, &ignored) == 0)
		tool->read(out, buf_slice(&text));
	else if (status != STATUS_ABSENT)
		log_say("warning: --with packages: %s failed to list its settings, so its indexes are left out",
			tool->name);
}

int indexes_ask(const struct strings *avoided, struct indexes *out,
		struct err *e)
{
	AUTO(arena_fini) struct arena arena = {0};
	struct question questions[ARRAY_LEN(tools)];
	struct strings env = {0};

	if (check_files(avoided, e) < 0)
		return -1;
	make_environment(avoided, &arena, &env);
	signal(SIGCHLD, SIG_DFL); /* if ignored, there would be no status */
	for (size_t i = 0; i < ARRAY_LEN(tools); i++)
		ask(&tools[i], &env, avoided, &questions[i]);
	for (size_t i = 0; i < ARRAY_LEN(tools); i++)
		hear(&tools[i], &questions[i], out);
	if (out->overflowed)
		return err_set(e, ERR_LIMIT, "there are over %d indexes",
			       INDEXES_MAX);
	if (out->count == 0)
		return err_set(
			e, ERR_NOT_FOUND,
			"no pip, npm or apt on this machine reports an index; name the hosts with --allow");
	return 0;
}
