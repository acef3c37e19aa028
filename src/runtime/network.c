#include "runtime/network.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/netlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "runtime/network_messages.h"
#include "runtime/path.h"
#include "runtime/runtime.h"

#define DNS_PORT 53
#define KNOBS "/proc/sys/net/"
#define BATCH(messages) slice_of(messages, sizeof(messages))

/*
 * The kernel handles the messages before send() returns. Only the last asks for
 * an answer, so the first to come is either that or the first failure.
 */
static int tell_kernel(int protocol, struct slice messages)
{
	AUTO(closep)
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} answer = {0};

	if (fd < 0 || send(fd, messages.ptr, messages.len, 0) < 0 ||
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

static int capture(struct slice routes, struct slice rules,
		   struct network_sockets *out, struct err *e)
{
	if (tell_kernel(NETLINK_ROUTE, routes) < 0)
		return err_sys(e, "set up the sandbox's addresses");
	if (tell_kernel(NETLINK_NETFILTER, rules) < 0)
		return err_sys(
			e,
			"capture the sandbox's traffic, which needs the kernel modules nf_tables, nft_tproxy and nft_reject_ipv4");
	return open_sockets(out, e);
}

int network_enter(struct network_sockets *out, struct err *e)
{
	if (unshare(CLONE_NEWNET) < 0)
		return err_sys(e, "make a network namespace");
	if (knob_write(AT_FDCWD, KNOBS "ipv4/ip_unprivileged_port_start", e,
		       "0") < 0)
		return -1;
	return capture(BATCH(route_messages), BATCH(rule_messages), out, e);
}

static int open_tap(struct err *e)
{
	AUTO(closep) int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
	struct ifreq tap = {.ifr_name = NETWORK_TAP,
			    .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};

	if (fd < 0)
		return err_sys(e, "a microVM's network needs /dev/net/tun");
	if (ioctl(fd, TUNSETIFINDEX, &(int){RUNTIME_TAP_INDEX}) < 0 ||
	    ioctl(fd, TUNSETIFF, &tap) < 0 || ioctl(fd, TUNSETPERSIST, 1L) < 0)
		return err_sys(e, "make a tap");
	return TAKE_FD(fd);
}

int network_enter_tap(struct network_sockets *out, struct err *e)
{
	if (unshare(CLONE_NEWNET) < 0)
		return err_sys(e, "make a network namespace");
	/* The rules are for IPv4. A kernel may have no IPv6 to turn off. */
	if (knob_write(AT_FDCWD, KNOBS "ipv6/conf/default/disable_ipv6", e,
		       "1") < 0 &&
	    e->sys != ENOENT)
		return -1;
	/* Else most refusals would be dropped, and their senders would wait. */
	if (knob_write(AT_FDCWD, KNOBS "ipv4/icmp_ratemask", e, "0") < 0)
		return -1;
	AUTO(closep) int tap = open_tap(e);
	if (tap < 0 || capture(BATCH(tap_route_messages),
			       BATCH(tap_rule_messages), out, e) < 0)
		return -1;
	return TAKE_FD(tap);
}
