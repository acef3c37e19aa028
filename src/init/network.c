#include <errno.h>
#include <linux/bpf.h>
#include <net/if.h>
#include <net/route.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/init.h"
#include "runtime/runtime.h"

#define KNOBS "/proc/sys/net/"
#define DEVICE "eth0"
#define NETMASK 0xfffffffcu
#define LOOPBACK_INDEX 1
#define DNS_PORT 53

static struct sockaddr address_of(uint32_t address)
{
	const struct sockaddr_in in = {.sin_family = AF_INET,
				       .sin_addr = {htonl(address)}};
	struct sockaddr out;

	memcpy(&out, &in, sizeof(out));
	return out;
}

static int set_address(int fd, unsigned long request, uint32_t address)
{
	return ioctl(fd, request,
		     &(struct ifreq){.ifr_name = DEVICE,
				     .ifr_addr = address_of(address)});
}

static int configure(struct err *e)
{
	AUTO(closep) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
	struct ifreq device = {.ifr_name = DEVICE, .ifr_flags = IFF_UP};
	struct rtentry route = {.rt_dst = address_of(INADDR_ANY),
				.rt_genmask = address_of(INADDR_ANY),
				.rt_gateway = address_of(RUNTIME_GATEWAY_ADDR),
				.rt_flags = RTF_UP | RTF_GATEWAY};

	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
		return err_sys(e, "set up loopback");
	if (set_address(fd, SIOCSIFADDR, RUNTIME_GUEST_ADDR) < 0 ||
	    set_address(fd, SIOCSIFNETMASK, NETMASK) < 0 ||
	    ioctl(fd, SIOCSIFFLAGS, &device) < 0 ||
	    ioctl(fd, SIOCADDRT, &route) < 0)
		return err_sys(e, "set up " DEVICE ", which needs virtio_net");
	return 0;
}

/* clang-format off */
#define LOAD(size, to, from, offset) {BPF_LDX | BPF_MEM | (size), to, from, offset, 0}
#define FIELD(to, name) LOAD(BPF_W, to, 1, offsetof(struct __sk_buff, name))
#define ADD(to, value) {BPF_ALU64 | BPF_ADD | BPF_K, to, 0, 0, value}
#define SKIP_IF(test, reg, value, count) {BPF_JMP | BPF_K | (test), reg, 0, count, value}
#define SKIP_IF_ABOVE(reg, other, count) {BPF_JMP | BPF_X | BPF_JGT, reg, other, count, 0}
#define RETURN(value) {BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, value}, {BPF_JMP | BPF_EXIT, 0, 0, 0, 0}
/* clang-format on */

#define PORT_OFFSET (sizeof(struct iphdr) + offsetof(struct udphdr, dest))

/*
 * The host refuses UDP other than DNS, but only a connected socket hears of it.
 * With this, sending fails at once. It is a courtesy, not a guard, so a kernel
 * that cannot do it may go without.
 */
static void fail_stray_udp(int cgroup)
{
	/* Register 1 describes the packet. Every skip is to the last line. */
	const struct bpf_insn program[] = {
		FIELD(0, ifindex),
		SKIP_IF(BPF_JEQ, 0, LOOPBACK_INDEX, 11),
		FIELD(2, data),
		FIELD(3, data),
		FIELD(4, data_end),
		ADD(3, PORT_OFFSET + sizeof(uint16_t)),
		SKIP_IF_ABOVE(3, 4, 6),
		LOAD(BPF_B, 0, 2, offsetof(struct iphdr, protocol)),
		SKIP_IF(BPF_JNE, 0, IPPROTO_UDP, 4),
		LOAD(BPF_H, 0, 2, PORT_OFFSET),
		SKIP_IF(BPF_JEQ, 0, htons(DNS_PORT), 2),
		RETURN(0),
		RETURN(1),
	};
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.prog_type = BPF_PROG_TYPE_CGROUP_SKB;
	attr.insns = (uintptr_t)program;
	attr.insn_cnt = ARRAY_LEN(program);
	attr.license = (uintptr_t) "";
	AUTO(closep)
	int fd = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr));

	memset(&attr, 0, sizeof(attr));
	attr.target_fd = (uint32_t)cgroup;
	attr.attach_bpf_fd = (uint32_t)fd;
	attr.attach_type = BPF_CGROUP_INET_EGRESS;
	attr.attach_flags = BPF_F_ALLOW_MULTI;
	syscall(SYS_bpf, BPF_PROG_ATTACH, &attr, sizeof(attr));
}

int network_start(int cgroup, struct err *e)
{
	if (set_knob(KNOBS "ipv6/conf/" DEVICE "/disable_ipv6", "1", e) < 0 &&
	    e->sys != ENOENT)
		return -1;
	if (set_knob(KNOBS "ipv4/ip_unprivileged_port_start", "0", e) < 0)
		return -1;
	fail_stray_udp(cgroup);
	return configure(e);
}
