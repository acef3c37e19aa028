/* airlock-mcp: `airlock mcp`, once that has described the sandbox. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/log.h"
#include "mcp/session.h"

int main(int argc, char **argv)
{
	AUTO(spec_fini) struct spec spec = {0};
	struct err e;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	/* The spec may hold a proxy's password, and lent secrets. */
	if (prctl(PR_SET_DUMPABLE, 0L) < 0) {
		log_say("protect our memory: %s", strerror(errno));
		return STATUS_FAILED;
	}
	spec_init(&spec);
	if (spec_receive(&spec, argc >= 2 ? argv[1] : "", &e) < 0 ||
	    session_run(&spec, &e) < 0) {
		log_say("%s", e.text);
		return STATUS_FAILED;
	}
	return 0;
}
