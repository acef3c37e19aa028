/* airlock doctor: finds out what works on this machine by trying it. */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/text.h"
#include "cli/apparmor.h"
#include "cli/commands.h"
#include "cli/container.h"
#include "cli/doctor.h"
#include "runtime/restriction.h"
#include "sandbox/settings.h"

#define OLDEST_KERNEL "5.14"
#define TEXT_MAX (64 * KIB)
#define DETAIL_COLUMN 22

static enum verdict failed(struct buf *detail, const struct err *e)
{
	buf_str(detail, e->text);
	return VERDICT_FAILED;
}

static enum verdict check_kernel(UNUSED struct settings *s, struct buf *detail)
{
	struct utsname system = {0};

	uname(&system);
	buf_printf(detail, "Linux %s", system.release);
	if (strverscmp(system.release, OLDEST_KERNEL) >= 0)
		return VERDICT_OK;
	buf_str(detail, "; airlock needs " OLDEST_KERNEL " or later");
	return VERDICT_FAILED;
}

static enum verdict check_programs(UNUSED struct settings *s,
				   struct buf *detail)
{
	static const char *const helpers[] = {
		"airlock-keeper", "airlock-guest",   "airlock-gateway",
		"airlock-vault",  "airlock-builder", "airlock-init",
		"airlock-server"};
	char path[PATH_MAX];
	struct err e;

	for (size_t i = 0; i < ARRAY_LEN(helpers); i++)
		if (spawn_find(helpers[i], path, &e) < 0)
			return failed(detail, &e);
	buf_str(detail, "airlock's helpers are installed");
	return VERDICT_OK;
}

/* Loads the settings, for the checks that follow. */
static enum verdict check_state(struct settings *s, struct buf *detail)
{
	struct err e;

	if (settings_load(s, &e) < 0)
		return failed(detail, &e);
	buf_str(detail, s->home.path);
	return VERDICT_OK;
}

static enum verdict check_apparmor(UNUSED struct settings *s,
				   struct buf *detail)
{
	if (!restriction_by_apparmor()) {
		buf_str(detail, "does not restrict user namespaces");
		return VERDICT_OK;
	}
	if (apparmor_installed()) {
		buf_str(detail, APPARMOR_FILE " lets airlock use namespaces");
		return VERDICT_OK;
	}
	buf_str(detail,
		"keeps user namespaces from ordinary users; `sudo airlock doctor --fix` installs airlock's profile");
	return VERDICT_LIMITED;
}

/* Returns its status as from waitpid(), or -1. */
static int run_self(const char *const argv[], const char *home, int output)
{
	AUTO(freep) char *variable = xasprintf("AIRLOCK_HOME=%s", home);
	posix_spawn_file_actions_t plan;
	pid_t pid = -1;
	int status = -1;

	REQUIRE(posix_spawn_file_actions_init(&plan) == 0);
	if (posix_spawn_file_actions_adddup2(&plan, output, 1) == 0 &&
	    posix_spawn_file_actions_adddup2(&plan, output, 2) == 0 &&
	    posix_spawn_file_actions_addopen(&plan, 0, "/dev/null", O_RDONLY,
					     0) == 0 &&
	    posix_spawn(&pid, "/proc/self/exe", &plan, NULL, (char **)argv,
			(char *[]){variable, NULL}) == 0)
		waitpid(pid, &status, 0);
	posix_spawn_file_actions_destroy(&plan);
	return status;
}

/*
 * Runs airlock, in a state folder of its own so that no trial becomes the
 * latest sandbox. If it has anything to say, that is the detail.
 */
static enum verdict trial(const char *const argv[], const char *if_silent,
			  struct buf *detail)
{
	AUTO(closep) int output = memfd_create("trial", MFD_CLOEXEC);
	AUTO(buf_fini) struct buf said = buf_new(TEXT_MAX);
	char home[] = "/tmp/airlock-doctor-XXXXXX";
	struct err e;

	if (output < 0 || mkdtemp(home) == NULL) {
		err_fill_sys(&e, "prepare a trial in /tmp");
		return failed(detail, &e);
	}
	int status = run_self(argv, home, output);
	if (dir_remove(AT_FDCWD, home) < 0) {
		err_fill_sys(&e, "remove %s", home);
		return failed(detail, &e);
	}
	lseek(output, 0, SEEK_SET);
	if (fd_read_all(output, &said, &e) < 0)
		return failed(detail, &e);
	if (buf_len(&said) == 0)
		buf_str(detail, status == 0 ? if_silent : "a trial run failed");
	for (struct slice rest = buf_slice(&said); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');

		if (slice_starts(line, S("airlock: ")))
			line = slice_skip(line, strlen("airlock: "));
		buf_printf(detail, "%.*s\n", SLICE_FMT(line));
	}
	if (status != 0)
		return VERDICT_FAILED;
	return buf_len(&said) == 0 ? VERDICT_OK : VERDICT_LIMITED;
}

static enum verdict check_sandbox(UNUSED struct settings *s, struct buf *detail)
{
	return trial((const char *[]){"airlock", "run", "--runtime=namespace",
				      "--timeout=60s", "--", "true", NULL},
		     "the namespace runtime ran a command", detail);
}

static enum verdict check_limits(UNUSED struct settings *s, struct buf *detail)
{
	return trial((const char *[]){"airlock", "run", "--runtime=namespace",
				      "--timeout=60s", "--memory=256M",
				      "--cpus=1", "--pids=64", "--disk=64M",
				      "--", "true", NULL},
		     "memory, CPU, processes and disk can be limited", detail);
}

static const struct check {
	const char *name;
	enum verdict (*run)(struct settings *s, struct buf *detail);
	bool needs_the_rest; /* would only repeat an earlier failure */
} checks[] = {
	{"kernel", check_kernel},
	{"programs", check_programs},
	{"state", check_state},
	{"AppArmor", check_apparmor},
	{"sandbox", check_sandbox},
	{"limits", check_limits, true},
	{"subids", check_subids, true},
	{"templates", check_templates, true},
	{"vmlinux", check_guest_kernel, true},
	{"mke2fs", check_formatter, true},
	{"tun", check_tun, true},
	{"KVM", check_kvm, true},
	{"qemu", check_qemu, true},
	{"firecracker", check_firecracker, true},
	{"auto", check_auto, true},
};

static void add_row(struct buf *out, const char *name, enum verdict verdict,
		    struct slice detail)
{
	static const char *const words[] = {"ok", "limited", "FAILED"};

	buf_printf(out, "%-9s%-*s", words[verdict], DETAIL_COLUMN - 9, name);
	for (int indent = 0; detail.len > 0; indent = DETAIL_COLUMN) {
		buf_printf(out, "%*s", indent, "");
		text_printable(out, slice_cut(&detail, '\n'));
		buf_u8(out, '\n');
	}
}

static int doctor(const struct cli_args *args, struct err *e)
{
	bool fix = cli_flag(args, "fix"), healthy = true;
	AUTO(settings_fini) struct settings settings;

	settings_init(&settings);
	if (cli_flag(args, "container") + cli_flag(args, "seccomp") + fix > 1)
		return cli_misuse(args, "give one option at a time");
	if (cli_flag(args, "container"))
		return container_print_flags(e);
	if (cli_flag(args, "seccomp"))
		return container_print_seccomp(e);
	if (fix && restriction_by_apparmor() && apparmor_install(e) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(checks); i++) {
		const struct check *check = &checks[i];
		AUTO(buf_fini) struct buf detail = buf_new(2 * TEXT_MAX);
		AUTO(buf_fini) struct buf row = buf_new(MIB);

		if (check->needs_the_rest && !healthy)
			continue;
		enum verdict verdict = check->run(&settings, &detail);
		healthy &= verdict != VERDICT_FAILED;
		add_row(&row, check->name, verdict, buf_slice(&detail));
		if (cli_print(&row, e) < 0)
			return -1;
	}
	return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const struct cli_option options[] = {
	{"fix", NULL,
	 "first install the AppArmor profile, if this machine needs it (as root)"},
	{"container", NULL,
	 "only print the flags that a container needs to run airlock"},
	{"seccomp", NULL, "only print the seccomp profile for that container"},
	{NULL},
};

const struct cli_command doctor_command = {
	.name = "doctor",
	.summary = "Check what works on this machine, and how to mend the rest",
	.details = "The exit status is 0 if sandboxes can run, and 1 if not.",
	.options = options,
	.run = doctor,
};
