/* One process builds. Its parent keeps the log, the time and so the lock. */
#include "builder/plan/main.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "builder/plan/steps.h"

#define BUILD_MAX_S 3600
#define LINE_SIZE (20 * KIB)
#define QUOTED(n) #n
#define DECIMAL(n) QUOTED(n)

static void leave_outcome(const char *word, const char *detail,
			  const char *text)
{
	AUTO(buf_fini) struct buf line = buf_new(4 * KIB);
	struct err e;

	buf_printf(&line, "%s %s %s\n", word, detail, text);
	if (file_write(PLAN_FOLDER_FD, PLAN_OUTCOME, buf_slice(&line), 0600,
		       &e) < 0)
		log_say("%s", e.text);
}

static int build(const struct plan *plan, struct spec *spec)
{
	AUTO(draft_freep) struct draft *draft = NULL;
	AUTO(template_freep) struct template *t = NULL;
	char place[PLAN_PLACE_SIZE] = "base";
	struct err e;

	alarm(BUILD_MAX_S);
	if (draft_begin_for(spec->settings.home.path, spec->tenant, &draft,
			    &e) < 0 ||
	    plan_build(draft, plan, spec, PLAN_UPLOADS_FD, place, &t, &e) < 0) {
		log_say("%s", e.text);
		leave_outcome("error", place, e.text);
		return 1;
	}
	log_say("built %s", t->digest);
	leave_outcome("ready", t->digest, "");
	return 0;
}

/* Reads to the end, though the log be full. */
static void keep_log(FILE *from)
{
	static const char full[] = "the log is full, and has nothing further\n";
	static char line[LINE_SIZE];
	size_t room = PLAN_LOG_MAX - 2 * LINE_SIZE, used = 0;

	while (fgets(line, sizeof(line), from) != NULL) {
		struct slice text = slice_str(line);
		struct timespec now;

		if (used > room)
			continue;
		if (slice_starts(text, S("airlock: ")))
			text = slice_skip(text, strlen("airlock: "));
		text = slice_cut(&text, '\n');
		clock_gettime(CLOCK_REALTIME, &now);

		int64_t ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
		int len = dprintf(PLAN_LOG_FD, "%" PRId64 " %.*s\n", ms,
				  SLICE_FMT(text));
		used += (size_t)MAX(len, 0);
		if (used > room)
			dprintf(PLAN_LOG_FD, "%" PRId64 " %s", ms, full);
	}
}

static int supervise(const struct plan *plan, struct spec *spec)
{
	int ends[2], status = 0;
	struct err e;

	/* A Ctrl-C for the server is not for its builds. */
	if (setsid() < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return 1;

	pid_t pid = fork();
	if (pid == 0) {
		if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL) < 0 ||
		    dup2(ends[1], STDERR_FILENO) < 0)
			_exit(1);
		close(ends[0]);
		close(PLAN_LOG_FD);
		return build(plan, spec);
	}
	close(ends[1]);

	FILE *from = fdopen(ends[0], "r");
	REQUIRE(from != NULL);
	keep_log(from);
	fclose(from);
	if (pid > 0 && waitpid(pid, &status, 0) == pid && WIFSIGNALED(status) &&
	    WTERMSIG(status) == SIGALRM)
		leave_outcome("error", "finalize",
			      "the build has not ended in " DECIMAL(
				      BUILD_MAX_S) " seconds");
	close(PLAN_LOG_FD);

	/* The tags may have left a template that nothing else names. */
	return template_unpin(&spec->settings.home, spec->tenant, plan->pin,
			      &e) < 0 ||
	       template_collect(&spec->settings.home, &e) < 0;
}

int plan_main(void)
{
	AUTO(buf_fini) struct buf bytes = buf_new_wiped(PLAN_MAX);
	AUTO(spec_fini) struct spec spec = {0};
	static struct plan plan;
	struct err e;

	spec_init(&spec);
	signal(SIGPIPE, SIG_IGN);
	if (close_range(PLAN_SPEC_FD, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
		return 1;
	if (spec_receive(&spec, DECIMAL(PLAN_SPEC_FD), &e) < 0 ||
	    fd_read_all(STDIN_FILENO, &bytes, &e) < 0 ||
	    plan_decode(buf_slice(&bytes), &spec.arena, &plan, &e) < 0) {
		log_say("%s", e.text);
		return 1;
	}

	pid_t pid = fork();
	return pid == 0 ? supervise(&plan, &spec) : pid < 0;
}
