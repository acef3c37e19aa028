/*
 * airlock-volume: runs one of the guest's services on a volume at rest, so that
 * neither the server nor a keeper has to look into what a sandbox has written.
 */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/service.h"
#include "guest/services/call.h"
#include "runtime/volume.h"
#include "wire/volume.h"

enum {
	ARG_HOME = 1,
	ARG_TENANT,
	ARG_ID,
	ARG_WAY,
	ARG_SERVICE,
};

static service_main *find_job(const char *name)
{
	if (strcmp(name, GUEST_SERVICE_SAVE) == 0)
		return save_main;
	if (strcmp(name, GUEST_SERVICE_RESTORE) == 0)
		return restore_main;
	return strcmp(name, SERVICE_VOLUME) == 0 ? service_find(name) : NULL;
}

static int run(char *const argv[], struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(volume_close)
	struct volume v = {&home, argv[ARG_TENANT], argv[ARG_ID], -1};
	service_main *job = find_job(argv[ARG_SERVICE]);
	const char *way = argv[ARG_WAY];
	enum volume_use use =
		strcmp(way, VOLUME_WAY_READ) == 0 ? VOLUME_READ : VOLUME_WRITE;

	if (job == NULL)
		return err_set(e, ERR_FAILED, "there is no such service");
	if (home_open_at(argv[ARG_HOME], &home, e) < 0 ||
	    volume_open(&v, e) < 0)
		return -1;
	if (strcmp(way, VOLUME_WAY_REPLACE) == 0)
		return volume_replace(&v, job, argv + ARG_SERVICE, e);
	if (strcmp(way, VOLUME_WAY_PEEK) != 0 && volume_lock(&v, use, e) < 0)
		return -1;
	return volume_run(&v, job, argv + ARG_SERVICE, e);
}

/* As the service itself would have said it. */
static void complain(const char *service, struct err *e)
{
	AUTO(buf_fini) struct buf end = buf_new(RECORD_BODY_MAX);

	call_put_end(&end, e);
	if (strcmp(service, SERVICE_VOLUME) != 0 ||
	    fd_write_all(STDOUT_FILENO, buf_slice(&end), e) < 0)
		dprintf(STDERR_FILENO, "%s\n", e->text);
}

int main(int argc, char **argv)
{
	struct err e;

	if (argc <= ARG_SERVICE) {
		fputs(VOLUME_PROGRAM " is started by `airlock serve`\n",
		      stderr);
		return 2;
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	int status = run(argv, &e);
	if (status < 0)
		complain(argv[ARG_SERVICE], &e);
	return status != 0;
}
