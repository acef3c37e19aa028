#include "builder/errand.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "builder/collect.h"
#include "builder/derive.h"

static int run(struct err *e)
{
	struct pollfd caller = {.fd = STDIN_FILENO};
	struct errand errand;
	size_t count = 0;

	/* If the caller has died already, its socket is hung up. */
	if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL) < 0 ||
	    poll(&caller, 1, 0) != 0 ||
	    recv(STDIN_FILENO, &errand, sizeof(errand), MSG_TRUNC) !=
		    sizeof(errand))
		return err_set(e, ERR_INVALID,
			       "airlock-builder was given no errand");
	if (errand.kind == ERRAND_COLLECT)
		return collect(ERRAND_SHELF_FD, &count, e);
	return derive(ERRAND_SHELF_FD, ERRAND_TEMPLATE_FD, &errand, e);
}

int errand_main(void)
{
	struct err e = {0};

	if (run(&e) == 0)
		return 0;
	send(STDIN_FILENO, &e, sizeof(e), MSG_NOSIGNAL);
	return 1;
}
