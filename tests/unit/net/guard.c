/* The decision alone: nothing here opens a socket. */
#include "net/guard.h"

#include <stdio.h>

#include "unit/net/support.h"

#define NAME "api.example.com:443"
#define OPEN "open"

struct judged {
	const char *address, *verdict;
};

static const struct judged v4[] = {
	{"0.0.0.0", "reserved"},
	{"0.255.255.255", "reserved"},
	{"1.0.0.0", OPEN},
	{"9.255.255.255", OPEN},
	{"10.0.0.0", "private"},
	{"10.255.255.255", "private"},
	{"11.0.0.0", OPEN},
	{"100.63.255.255", OPEN},
	{"100.64.0.0", "NAT"},
	{"100.100.100.200", "NAT"}, /* Alibaba's metadata */
	{"100.127.255.255", "NAT"},
	{"100.128.0.0", OPEN},
	{"126.255.255.255", OPEN},
	{"127.0.0.1", "loopback"},
	{"127.255.255.255", "loopback"},
	{"128.0.0.0", OPEN},
	{"168.63.129.15", OPEN},
	{"168.63.129.16", "Azure"},
	{"168.63.129.17", OPEN},
	{"169.253.255.255", OPEN},
	{"169.254.0.0", "link-local"},
	{"169.254.169.254", "link-local"},
	{"169.254.255.255", "link-local"},
	{"169.255.0.0", OPEN},
	{"172.15.255.255", OPEN},
	{"172.16.0.0", "private"},
	{"172.31.255.255", "private"},
	{"172.32.0.0", OPEN},
	{"192.0.0.192", "reserved"},
	{"192.0.1.0", OPEN},
	{"192.88.99.1", "reserved"},
	{"192.167.255.255", OPEN},
	{"192.168.0.0", "private"},
	{"192.168.255.255", "private"},
	{"192.169.0.0", OPEN},
	{"198.17.255.255", OPEN},
	{"198.18.0.0", "reserved"},
	{"198.19.255.255", "reserved"},
	{"198.20.0.0", OPEN},
	{"203.0.113.7", "this machine"},
	{"203.0.113.8", OPEN},
	{"223.255.255.255", OPEN},
	{"224.0.0.0", "multicast"},
	{"239.255.255.255", "multicast"},
	{"240.0.0.0", "reserved"},
	{"255.255.255.255", "reserved"},
};

static const struct judged v6[] = {
	{"::", "reserved"},
	{"::1", "loopback"},
	{"0:0:0:0:0:0:0:1", "loopback"},
	{"::127.0.0.1", "reserved"},	    /* IPv4-compatible */
	{"::ffff:0:127.0.0.1", "reserved"}, /* IPv4-translated */
	{"64:ff9b:1::a00:1", "reserved"},   /* a site's own NAT64 */
	{"100::1", "reserved"},
	{"1fff:ffff::", "reserved"},
	{"2001::80ff:fffe", "reserved"}, /* Teredo */
	{"2001:1ff:ffff::", "reserved"},
	{"2001:200::", OPEN},
	{"2001:db8::7", "this machine"},
	{"2001:db8::8", OPEN},
	{"2001:db8::7f00:1", OPEN}, /* only ends like 127.0.0.1 */
	{"3ffe:ffff::", OPEN},
	{"4000::", "reserved"},
	{"fc00::", "private"},
	{"fd00:ec2::254", "private"}, /* Amazon's metadata */
	{"FE80::1", "link-local"},
	{"febf:ffff::", "link-local"},
	{"fec0::1", "reserved"},
	{"ff02::1", "multicast"},
};

static void expect(const char *grant, const char *destination,
		   const char *address, const char *verdict)
{
	AUTO(net_config_fini) struct net_config config = {0};
	const struct addr own[] = {addr_of("203.0.113.7"),
				   addr_of("2001:db8::7")};
	const struct guard guard = {&config.grants, own, ARRAY_LEN(own)};
	const struct endpoint to = endpoint_of(destination);
	const struct addr a = addr_of(address);

	if (grant != NULL)
		configure(&config, net_add_grant, grant);
	const char *what = guard_refuses(&guard, &to, &a) ?: OPEN;
	if (strstr(what, verdict) == NULL)
		fail_msg("%s at %s, granting %s: %s, and not %s", destination,
			 address, grant ?: "nothing", what, verdict);
}

TEST(each_range_ends_where_it_should)
{
	for (size_t i = 0; i < ARRAY_LEN(v4); i++)
		expect(NULL, NAME, v4[i].address, v4[i].verdict);
	for (size_t i = 0; i < ARRAY_LEN(v6); i++)
		expect(NULL, NAME, v6[i].address, v6[i].verdict);
}

TEST(ipv4_inside_ipv6_is_judged_as_ipv4)
{
	static const struct {
		const char *before, *after;
	} wrappers[] = {
		{"::ffff:", ""},
		{"0000:0:0:0:0:FFFF:", ""},
		{"64:ff9b::", ""},	   /* NAT64 */
		{"2002:", "::1"},	   /* 6to4 */
		{"2001:db8::0:5efe:", ""}, /* ISATAP */
		{"2001:db8::200:5efe:", ""},
	};
	char text[INET6_ADDRSTRLEN];

	for (size_t i = 0; i < ARRAY_LEN(v4); i++) {
		struct addr a = addr_of(v4[i].address);

		for (size_t w = 0; w < ARRAY_LEN(wrappers); w++) {
			snprintf(text, sizeof(text), "%s%x:%x%s",
				 wrappers[w].before, addr_v4(&a) >> 16,
				 addr_v4(&a) & 0xffff, wrappers[w].after);
			expect(NULL, NAME, text, v4[i].verdict);
		}
	}
}

/* Resolvers and proxies read these as addresses, so none may pass as a name. */
TEST(other_spellings_are_not_destinations)
{
	static const char *const spellings[] = {
		"127.1",       "127.0.1",	  "2130706433",
		"0x7f000001",  "0x7f.0.0.1",	  "0x7f.0x0.0x0.0x1",
		"0177.0.0.1",  "017700000001",	  "127.000.000.001",
		"127.0.0.1.",  "127.0.0.0x1",	  "0",
		"[127.0.0.1]", "fe80::1%lo",	  "[::1%25lo]",
		"127.0.0.1 ",  "%31%32%37.0.0.1", "127\u30020\u30020\u30021",
		"localhost",
	};
	struct host host;
	struct err e;

	for (size_t i = 0; i < ARRAY_LEN(spellings); i++)
		if (host_parse(slice_str(spellings[i]), &host, &e) == 0)
			fail_msg("%s passed as %s", spellings[i], host.text);
}

TEST(a_grant_lifts_only_what_it_names)
{
	static const struct {
		const char *grant, *address, *verdict;
	} cases[] = {
		{"10.0.0.5", "10.0.0.5", OPEN},
		{"10.0.0.5", "::ffff:10.0.0.5", OPEN},
		{"10.0.0.5", "10.0.0.6", "private"},
		{"10.0.0.5", "64:ff9b::10.0.0.5", "private"},
		{"10.0.0.5:443", "10.0.0.5", OPEN},
		{"10.0.0.5:8443", "10.0.0.5", "private"},
		{"10.0.0.0/24", "10.0.0.255", OPEN},
		{"10.0.0.0/24", "10.0.1.0", "private"},
		{"10.0.0.0/24:80", "10.0.0.1", "private"},
		{"fd00::/64", "fd00::1", OPEN},
		{"[fd00::/64]:443", "fd00::1", OPEN},
		{"[fd00::1]:80", "fd00::1", "private"},
		{"::/0", "127.0.0.1", "loopback"},
		{"0.0.0.0/0", "::1", "loopback"},
		{"203.0.113.7", "203.0.113.7", OPEN},
		{"API.example.com.", "10.0.0.5", OPEN},
		{"api.example.com:80", "10.0.0.5", "private"},
		{"example.com", "10.0.0.5", "private"},
		{"*.example.com", "10.0.0.5", OPEN},
		{"*.api.example.com", "10.0.0.5", "private"},
		{"*.ample.com", "10.0.0.5", "private"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		expect(cases[i].grant, NAME, cases[i].address,
		       cases[i].verdict);
	expect("api.example.com", "10.0.0.5", "10.0.0.5", "private");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_range_ends_where_it_should),
		cmocka_unit_test(ipv4_inside_ipv6_is_judged_as_ipv4),
		cmocka_unit_test(other_spellings_are_not_destinations),
		cmocka_unit_test(a_grant_lifts_only_what_it_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
