#include "server/admin/metrics.h"
#include "server/admin/secrets.h"

static int start(UNUSED struct server *s, UNUSED struct err *e)
{
	secrets_start();
	return 0;
}

static void stop(UNUSED struct server *s)
{
	metrics_stop();
}

const struct part admin_part = {.start = start, .stop = stop};
