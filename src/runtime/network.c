#include "runtime/network.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "runtime/network_messages.h"
#include "runtime/path.h"
#include "runtime/runtime.h"

#define DNS_PORT 53

/*
 * The kernel handles the messages before send() returns. Only the last asks for
 * an answer, so the first to come is either that or the first failure.
 */
static int tell_kernel(int protocol, const void *messages, size_t len)
{
	AUTO(closep)
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} answer = {0};

	if (fd < 0 || send(fd, messages, len, 0) < 0 ||
	    recv(fd, &answer, sizeof(answer), MSG_DONTWAIT) < 0)
		return -1;
	errno = answer.header.nlmsg_type == NLMSG_ERROR ? -answer.body.error
							: EPROTO;
	return errno == 0 ? 0 : -1;
}

static int turn_on(int fd, int level, int option)
{
	return setsockopt(fd, level, option, &(int){1}, sizeof(int));
}

static int open_transparent(int type, uint16_t port, int level, int option)
{
	AUTO(closep)
	int fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_in address = {
		.sin_family = AF_INET,
		.sin_port = htons(port),
		.sin_addr = {htonl(RUNTIME_GATEWAY_ADDR)},
	};

	if (fd < 0 || turn_on(fd, IPPROTO_IP, IP_TRANSPARENT) < 0 ||
	    turn_on(fd, level, option) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -1;
	return TAKE_FD(fd);
}

static int open_sockets(struct network_sockets *out, struct err *e)
{
	/*
	 * Without SO_REUSEADDR, a flow to any host's port 8080 would keep the
	 * guest off its own. On the DNS socket it would let the guest take
	 * over.
	 */
	out->tcp_listener =
		open_transparent(SOCK_STREAM, RUNTIME_GATEWAY_TCP_PORT,
				 SOL_SOCKET, SO_REUSEADDR);
	if (out->tcp_listener < 0 || listen(out->tcp_listener, SOMAXCONN) < 0)
		return err_sys(e, "listen for the sandbox's connections");
	out->dns_socket =
		open_transparent(SOCK_DGRAM, DNS_PORT, IPPROTO_IP, IP_PKTINFO);
	if (out->dns_socket < 0)
		return err_sys(e, "listen for the sandbox's lookups");
	return 0;
}

int network_enter(struct network_sockets *out, struct err *e)
{
	if (unshare(CLONE_NEWNET) < 0)
		return err_sys(e, "make a network namespace");
	if (tell_kernel(NETLINK_ROUTE, route_messages, sizeof(route_messages)) <
	    0)
		return err_sys(e, "set up the sandbox's addresses");
	if (tell_kernel(NETLINK_NETFILTER, rule_messages,
			sizeof(rule_messages)) < 0)
		return err_sys(
			e,
			"capture the sandbox's traffic, which needs the kernel modules nf_tables, nft_tproxy and nft_reject_ipv4");
	if (knob_write(AT_FDCWD,
		       "/proc/sys/net/ipv4/ip_unprivileged_port_start", e,
		       "0") < 0)
		return -1;
	return open_sockets(out, e);
}
