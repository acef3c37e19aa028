#include "unit/net/support.h"

#define NAME "api.example.com:443"

static void assert_endpoint(const struct endpoint *ep, const char *expected)
{
	char text[ENDPOINT_TEXT_SIZE];

	assert_string_equal(endpoint_format(ep, text), expected);
}

static struct net_route route_to(const struct net_config *c, const char *text)
{
	struct endpoint to = endpoint_of(text);

	return net_route(c, &to);
}

TEST(only_a_redirect_that_names_a_host_vouches_for_it)
{
	static const struct {
		const char *redirect, *target;
		bool vouched;
	} cases[] = {
		{"api.example.com:443:127.0.0.1:8443", "127.0.0.1:8443", true},
		{"API.example.com.:443:[::1]:8443", "[::1]:8443", true},
		{"api.example.com::LocalHost:", "localhost:443", true},
		{"::10.0.0.1:1", "10.0.0.1:1", true},
		{":443::8443", "api.example.com:8443", false},
		{":::", NAME, false},
		{"api.example.com:80:127.0.0.1:1", NAME, false},
		{"example.com:443:127.0.0.1:1", NAME, false},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(net_config_fini) struct net_config c = {0};

		configure(&c, net_add_redirect, cases[i].redirect);
		struct net_route route = route_to(&c, NAME);
		assert_endpoint(&route.target, cases[i].target);
		assert_int_equal(route.vouched, cases[i].vouched);
		assert_false(route.proxied);
	}
}

TEST(the_first_redirect_wins_and_is_not_redirected)
{
	AUTO(net_config_fini) struct net_config c = {0};

	configure(&c, net_add_redirect, "api.example.com::b.example.com:1");
	configure(&c, net_add_redirect, "::c.example.com:2");
	struct net_route route = route_to(&c, NAME);
	assert_endpoint(&route.target, "b.example.com:1");
}

TEST(a_proxy_is_read_as_people_write_it)
{
	static const struct {
		const char *text, *at, *login;
	} cases[] = {
		{"proxy:3128", "proxy:3128", ""},
		{"HTTP://Proxy.example.com/", "proxy.example.com:80", ""},
		{"http://[::1]:8080", "[::1]:8080", ""},
		{"http://me@proxy:1", "proxy:1", "me:"},
		{"http://me:p@ss:w/rd@proxy:1", "proxy:1", "me:p@ss:w/rd"},
		{"CORP%5Cme:a%20b%40@proxy:1", "proxy:1", "CORP\\me:a b@"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(net_config_fini) struct net_config c = {0};

		configure(&c, net_set_proxy, cases[i].text);
		assert_endpoint(&c.proxy.at, cases[i].at);
		assert_string_equal(c.proxy.login, cases[i].login);
	}
}

TEST(no_proxy_follows_the_usual_conventions)
{
	static const struct {
		const char *pattern, *destination;
		bool proxied;
	} cases[] = {
		{"*", NAME, false},
		{"example.com", NAME, false},
		{"example.com", "example.com", false},
		{".example.com", NAME, false},
		{"*.example.com", "example.com", true},
		{"com", NAME, false},
		{"ample.com", NAME, true},
		{"example.com:80", NAME, true},
		{"10.0.0.0/8", "10.1.2.3", false},
		{"10.0.0.0/8", NAME, true},
		{"::1", "[::1]", false},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(net_config_fini) struct net_config c = {0};

		configure(&c, net_set_proxy, "proxy:3128");
		configure(&c, net_add_no_proxy, cases[i].pattern);
		if (route_to(&c, cases[i].destination).proxied !=
		    cases[i].proxied)
			fail_msg("%s, with no_proxy %s", cases[i].destination,
				 cases[i].pattern);
	}
}

TEST(a_mistake_is_named_and_a_password_never_is)
{
	static const struct {
		net_setter *set;
		const char *text, *cause;
	} cases[] = {
		{net_add_grant, "*", "not a host name"},
		{net_add_grant, "https://a.example.com/", "not a URL"},
		{net_add_grant, "a.example.com:0", "not a port"},
		{net_add_grant, "*.10.0.0.1", "no subdomains"},
		{net_add_grant, "10.0.0.0/33", "33"},
		{net_add_grant, "0177.0.0.1", "not a plain IP address"},
		{net_add_no_proxy, "a b", "not a host name"},
		{net_add_redirect, "a.example.com:443", "part is missing"},
		{net_add_redirect, "a.example.com:443:::1:80", "brackets"},
		{net_add_redirect, "a.example.com:443:[::1:80", "brackets"},
		{net_add_redirect, "a.example.com:65536:b:1", "not a port"},
		{net_add_redirect, "a.example.com:1:2130706433:1", "host name"},
		{net_set_resolver, "dns.example.com", "not its name"},
		{net_set_proxy, "https://me:canary@proxy:1", "only an http://"},
		{net_set_proxy, "socks5://proxy:1", "only an http://"},
		{net_set_proxy, "http://me:canary", "expected http://"},
		{net_set_proxy, "http://me:canary@", "expected http://"},
		{net_set_proxy, "http://me:canary%00@proxy:1", "NUL"},
	};
	struct err e;

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(net_config_fini) struct net_config c = {0};

		if (cases[i].set(&c, slice_str(cases[i].text), &e) == 0)
			fail_msg("%s was accepted", cases[i].text);
		assert_contains(e.text, cases[i].cause);
		assert_null(strstr(e.text, "canary"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			only_a_redirect_that_names_a_host_vouches_for_it),
		cmocka_unit_test(the_first_redirect_wins_and_is_not_redirected),
		cmocka_unit_test(a_proxy_is_read_as_people_write_it),
		cmocka_unit_test(no_proxy_follows_the_usual_conventions),
		cmocka_unit_test(a_mistake_is_named_and_a_password_never_is),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
