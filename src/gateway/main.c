/*
 * airlock-gateway: every packet that leaves one sandbox. The keeper starts it
 * with the descriptors of wire/gateway.h, and it reads none until it is jailed.
 */
#include <malloc.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/jail.h"
#include "base/log.h"
#include "crypto/crypto.h"
#include "gateway/pool.h"
#include "gateway/service.h"
#include "wire/gateway.h"

_Static_assert(GATEWAY_FD_DNS == JAIL_UDP_FD, "DNS replies need sendmsg()");

static const struct jail_limits limits = {
	.memory_bytes = 3 * BUDGET_MAX,
	/* Both ends of each relay, the pool, and those that are closing. */
	.descriptors = 4 * GATEWAY_CONNECTIONS_MAX + POOL_LINKS_MAX,
};

static bool has_its_sockets(void)
{
	int listening = 0;
	socklen_t len = sizeof(listening);

	return getsockopt(GATEWAY_FD_TCP, SOL_SOCKET, SO_ACCEPTCONN, &listening,
			  &len) == 0 &&
	       listening;
}

int main(int argc, UNUSED char **argv)
{
	struct err e;

	if (argc != 1 || !has_its_sockets()) {
		log_say("airlock starts the gateway itself; see airlock run");
		return 2;
	}
	if (jail_enter(&limits, &e) < 0) {
		log_say("cannot jail the gateway: %s", e.text);
		return 1;
	}
	/*
	 * Buffers come and go with each read; the kernel need not hear of it.
	 */
	mallopt(M_MMAP_THRESHOLD, 2 * MIB);
	mallopt(M_TRIM_THRESHOLD, 4 * MIB);
	crypto_init();

	struct loop *loop = loop_new();
	const struct service *s = service_new(loop, GATEWAY_FD_KEEPER,
					      GATEWAY_FD_TCP, GATEWAY_FD_DNS);

	loop_run(loop);
	if (service_error(s) != NULL)
		log_say("the gateway stops: %s", service_error(s)->text);
	/* The run is waiting for us, and the kernel frees things faster. */
	_exit(service_error(s) != NULL);
}
