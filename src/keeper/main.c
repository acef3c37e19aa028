/* airlock-keeper: owns one sandbox, which ends when this process does. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/log.h"
#include "keeper/front.h"
#include "keeper/keeper.h"

int main(int argc, char **argv)
{
	AUTO(spec_fini) struct spec spec = {0};
	struct err e;

	/*
	 * Writes fail instead; and children are ours to reap, whoever ran us.
	 */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	/*
	 * A second line: whatever starts a child also closes what it inherits.
	 */
	close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);

	/* The spec may hold a proxy's password. */
	if (prctl(PR_SET_DUMPABLE, 0L) < 0) {
		log_say("protect the keeper's memory: %s", strerror(errno));
		return STATUS_FAILED;
	}
	spec_init(&spec);
	if (spec_receive(&spec, argc >= 2 ? argv[1] : "", &e) < 0) {
		log_say("%s", e.text);
		return STATUS_FAILED;
	}
	return spec.kept != NULL ? front_run(&spec) : keeper_run(&spec, NULL);
}
