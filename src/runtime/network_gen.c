/*
 * Compiles a sandbox's routes and nftables rules to netlink messages while
 * airlock is being built. With G the guest's address and L the gateway's:
 *
 *	ip link set lo up
 *	ip address add G/32 dev lo
 *	ip route add local default dev lo src G table local
 *
 *	chain prerouting {
 *		ip daddr 127.0.0.0/8 accept; ip daddr G accept
 *		meta l4proto tcp tproxy to L:1 accept
 *		udp dport 53 tproxy to L:53 accept
 *		meta l4proto tcp reject with tcp reset
 *		drop
 *	}
 *	chain output {
 *		ip daddr 127.0.0.0/8 accept; ip daddr G accept
 *		udp dport != 53 drop
 *	}
 *
 * A drop on output fails the send at once, so that QUIC clients fall back.
 *
 * For a microVM, G is at the other end of a tap, and nothing is let through:
 *
 *	ip link set lo up; ip link set tap0 up
 *	ip address add L/32 dev lo
 *	ip route add G/32 dev tap0 table local
 *	ip route add local default dev lo table local
 *
 *	chain prerouting {
 *		ip saddr != G drop; ip daddr G drop
 *		meta l4proto tcp tproxy to L:1 accept
 *		udp dport 53 tproxy to L:53 accept
 *		meta l4proto tcp reject with tcp reset
 *		reject
 *	}
 */
#include <netinet/in.h>

#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/if.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter_ipv4.h>
#include <linux/rtnetlink.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <string.h>

#include "runtime/runtime.h"

#define TABLE "airlock"
#define LOOPBACK_INDEX 1
#define DNS_PORT 53

static _Alignas(struct nlmsghdr) char batch[16 * KIB];
static size_t batch_len;
static struct nlmsghdr *last;

static void add_message(struct nlmsghdr *message)
{
	last = message;
	batch_len += NLMSG_ALIGN(message->nlmsg_len);
}

static void print_batch(const char *name)
{
	printf("static const unsigned char %s[] = {", name);
	for (size_t i = 0; i < batch_len; i++)
		printf("%s%u,", i % 16 == 0 ? "\n\t" : " ", (uint8_t)batch[i]);
	printf("\n};\n");
	memset(batch, 0, sizeof(batch));
	batch_len = 0;
}

static struct nlmsghdr *route_message(uint16_t type, uint16_t flags,
				      const void *body, size_t len)
{
	struct nlmsghdr *message = mnl_nlmsg_put_header(batch + batch_len);

	message->nlmsg_type = type;
	message->nlmsg_flags = NLM_F_REQUEST | flags;
	memcpy(mnl_nlmsg_put_extra_header(message, len), body, len);
	return message;
}

static void add_address(uint32_t address)
{
	struct ifaddrmsg body = {.ifa_family = AF_INET,
				 .ifa_prefixlen = 32,
				 .ifa_index = LOOPBACK_INDEX};
	struct nlmsghdr *message =
		route_message(RTM_NEWADDR, NLM_F_CREATE, &body, sizeof(body));

	mnl_attr_put_u32(message, IFA_LOCAL, htonl(address));
	add_message(message);
}

static void set_up(int index)
{
	struct ifinfomsg link = {
		.ifi_index = index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};

	add_message(route_message(RTM_NEWLINK, 0, &link, sizeof(link)));
}

/* In the table that comes first, where no `ip rule` can get in the way. */
static struct nlmsghdr *begin_route(uint8_t type, uint8_t prefix_bits,
				    uint32_t index)
{
	struct rtmsg route = {.rtm_family = AF_INET,
			      .rtm_dst_len = prefix_bits,
			      .rtm_table = RT_TABLE_LOCAL,
			      .rtm_protocol = RTPROT_STATIC,
			      .rtm_scope = type == RTN_LOCAL ? RT_SCOPE_HOST
							     : RT_SCOPE_LINK,
			      .rtm_type = type};
	struct nlmsghdr *message = route_message(RTM_NEWROUTE, NLM_F_CREATE,
						 &route, sizeof(route));

	mnl_attr_put_u32(message, RTA_OIF, index);
	return message;
}

static void end_route(struct nlmsghdr *message)
{
	/* Nothing is lost on the way to the gateway, and pacing would cost. */
	struct nlattr *metrics = mnl_attr_nest_start(message, RTA_METRICS);

	mnl_attr_put_strz(message, RTAX_CC_ALGO, "reno");
	mnl_attr_nest_end(message, metrics);
	add_message(message);
}

static void print_routes(void)
{
	set_up(LOOPBACK_INDEX);
	/* Not the gateway's too, or lookups would be sent from it. */
	add_address(RUNTIME_GUEST_ADDR);

	struct nlmsghdr *route = begin_route(RTN_LOCAL, 0, LOOPBACK_INDEX);
	mnl_attr_put_u32(route, RTA_PREFSRC, htonl(RUNTIME_GUEST_ADDR));
	end_route(route);
	last->nlmsg_flags |= NLM_F_ACK;
	print_batch("route_messages");
}

static void print_tap_routes(void)
{
	set_up(LOOPBACK_INDEX);
	set_up(RUNTIME_TAP_INDEX);
	add_address(RUNTIME_GATEWAY_ADDR);

	struct nlmsghdr *route =
		begin_route(RTN_UNICAST, 32, RUNTIME_TAP_INDEX);
	mnl_attr_put_u32(route, RTA_DST, htonl(RUNTIME_GUEST_ADDR));
	end_route(route);
	end_route(begin_route(RTN_LOCAL, 0, LOOPBACK_INDEX));
	last->nlmsg_flags |= NLM_F_ACK;
	print_batch("tap_route_messages");
}

static struct nlmsghdr *nft_message(uint16_t type)
{
	return nftnl_nlmsg_build_hdr(batch + batch_len, type, NFPROTO_IPV4,
				     NLM_F_CREATE | NLM_F_APPEND, 0);
}

static void add_table(void)
{
	struct nftnl_table *table = nftnl_table_alloc();
	struct nlmsghdr *message = nft_message(NFT_MSG_NEWTABLE);

	nftnl_table_set_str(table, NFTNL_TABLE_NAME, TABLE);
	nftnl_table_nlmsg_build_payload(message, table);
	add_message(message);
	nftnl_table_free(table);
}

/* The chain that rules go to, and the rule that expressions go to. */
static const char *chain_name;
static struct nftnl_rule *rule;

static void begin_chain(const char *name, uint32_t hook, uint32_t policy)
{
	struct nftnl_chain *chain = nftnl_chain_alloc();
	struct nlmsghdr *message = nft_message(NFT_MSG_NEWCHAIN);

	nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, TABLE);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, "filter");
	nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook);
	nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, NF_IP_PRI_MANGLE);
	nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, policy);
	nftnl_chain_nlmsg_build_payload(message, chain);
	add_message(message);
	nftnl_chain_free(chain);
	chain_name = name;
}

static struct nftnl_expr *add_expression(const char *name)
{
	struct nftnl_expr *x = nftnl_expr_alloc(name);

	if (rule == NULL)
		rule = nftnl_rule_alloc();
	nftnl_rule_add_expr(rule, x);
	return x;
}

static void end_rule(void)
{
	struct nlmsghdr *message = nft_message(NFT_MSG_NEWRULE);

	nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, TABLE);
	nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, chain_name);
	nftnl_rule_nlmsg_build_payload(message, rule);
	add_message(message);
	nftnl_rule_free(TAKE(rule));
}

static void match(uint32_t header, uint32_t offset, uint32_t op,
		  const void *value, uint32_t len)
{
	struct nftnl_expr *x = add_expression("payload");

	nftnl_expr_set_u32(x, NFTNL_EXPR_PAYLOAD_BASE, header);
	nftnl_expr_set_u32(x, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
	nftnl_expr_set_u32(x, NFTNL_EXPR_PAYLOAD_LEN, len);
	nftnl_expr_set_u32(x, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
	x = add_expression("cmp");
	nftnl_expr_set_u32(x, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
	nftnl_expr_set_u32(x, NFTNL_EXPR_CMP_OP, op);
	nftnl_expr_set(x, NFTNL_EXPR_CMP_DATA, value, len);
}

static void match_destination(uint32_t address, uint32_t prefix_bytes)
{
	match(NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, daddr),
	      NFT_CMP_EQ, &(uint32_t){htonl(address)}, prefix_bytes);
}

static void match_protocol(uint8_t protocol)
{
	match(NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, protocol),
	      NFT_CMP_EQ, &protocol, sizeof(protocol));
}

static void match_dns(uint32_t op)
{
	match_protocol(IPPROTO_UDP);
	match(NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct udphdr, dest), op,
	      &(uint16_t){htons(DNS_PORT)}, sizeof(uint16_t));
}

static void load(uint32_t reg, const void *value, uint32_t len)
{
	struct nftnl_expr *x = add_expression("immediate");

	nftnl_expr_set_u32(x, NFTNL_EXPR_IMM_DREG, reg);
	nftnl_expr_set(x, NFTNL_EXPR_IMM_DATA, value, len);
}

static void verdict(uint32_t code)
{
	struct nftnl_expr *x = add_expression("immediate");

	nftnl_expr_set_u32(x, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
	nftnl_expr_set_u32(x, NFTNL_EXPR_IMM_VERDICT, code);
	end_rule();
}

static void capture(uint16_t port)
{
	load(NFT_REG_1, &(uint32_t){htonl(RUNTIME_GATEWAY_ADDR)},
	     sizeof(uint32_t));
	load(NFT_REG_2, &(uint16_t){htons(port)}, sizeof(uint16_t));

	struct nftnl_expr *x = add_expression("tproxy");
	nftnl_expr_set_u32(x, NFTNL_EXPR_TPROXY_FAMILY, NFPROTO_IPV4);
	nftnl_expr_set_u32(x, NFTNL_EXPR_TPROXY_REG_ADDR, NFT_REG_1);
	nftnl_expr_set_u32(x, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_2);
	verdict(NF_ACCEPT);
}

static void reject(uint32_t type, uint8_t code)
{
	struct nftnl_expr *x = add_expression("reject");

	nftnl_expr_set_u32(x, NFTNL_EXPR_REJECT_TYPE, type);
	nftnl_expr_set_u8(x, NFTNL_EXPR_REJECT_CODE, code);
	end_rule();
}

static void accept_own_traffic(void)
{
	match_destination(INADDR_LOOPBACK, 1);
	verdict(NF_ACCEPT);
	match_destination(RUNTIME_GUEST_ADDR, 4);
	verdict(NF_ACCEPT);
}

static void capture_flows(void)
{
	match_protocol(IPPROTO_TCP);
	capture(RUNTIME_GATEWAY_TCP_PORT);
	match_dns(NFT_CMP_EQ);
	capture(DNS_PORT);
	match_protocol(IPPROTO_TCP);
	reject(NFT_REJECT_TCP_RST, 0);
}

static void begin_rules(void)
{
	add_message(nftnl_batch_begin(batch, 0));
	add_table();
	begin_chain("prerouting", NF_INET_PRE_ROUTING, NF_DROP);
}

static void end_rules(const char *name)
{
	last->nlmsg_flags |= NLM_F_ACK;
	add_message(nftnl_batch_end(batch + batch_len, 0));
	print_batch(name);
}

static void print_rules(void)
{
	begin_rules();
	accept_own_traffic();
	capture_flows();

	begin_chain("output", NF_INET_LOCAL_OUT, NF_ACCEPT);
	accept_own_traffic();
	match_dns(NFT_CMP_NEQ);
	verdict(NF_DROP);
	end_rules("rule_messages");
}

static void print_tap_rules(void)
{
	begin_rules();
	match(NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, saddr),
	      NFT_CMP_NEQ, &(uint32_t){htonl(RUNTIME_GUEST_ADDR)}, 4);
	verdict(NF_DROP);
	match_destination(RUNTIME_GUEST_ADDR, 4);
	verdict(NF_DROP);
	capture_flows();
	reject(NFT_REJECT_ICMP_UNREACH, ICMP_PORT_UNREACH);
	end_rules("tap_rule_messages");
}

int main(void)
{
	print_routes();
	print_rules();
	print_tap_routes();
	print_tap_rules();
	return 0;
}
