#include "gateway/route.h"

#include "unit/gateway/support.h"

#define HOST(text) "Host: " text "\n"

/* Port 80 is plain HTTP, and every other is TLS. */
struct example {
	const char *to, *sni, *fields, *authority, *scheme;
};

static struct route route_of(const char *to, const char *sni)
{
	struct route r = {.to = endpoint_of(to)};

	r.greeting.protocol = r.to.port == 80 ? PROTOCOL_HTTP1 : PROTOCOL_TLS;
	r.greeting.has_name = sni != NULL;
	if (sni != NULL)
		r.greeting.name = host_of(sni);
	return r;
}

/* The refusal's status, or else the scheme and authority that would be sent. */
static char *outcome(const struct example *x)
{
	AUTO(http_msg_fini)
	struct http_msg head = {.scheme = slice_str(x->scheme),
				.authority = slice_str(x->authority)};
	struct route r = route_of(x->to, x->sni);
	struct refusal why;
	struct host name;

	add_fields(&head, x->fields);
	if (route_check_request(&r, &head, &name, &why) < 0)
		return xasprintf("%u", why.status);
	assert_fields(&head, "");
	assert_non_null(memmem(head.authority.ptr, head.authority.len,
			       name.text, strlen(name.text)));
	return xasprintf("%.*s://%.*s", SLICE_FMT(head.scheme),
			 SLICE_FMT(head.authority));
}

static void check(const struct example *x, size_t number, const char *expected)
{
	AUTO(freep) char *actual = outcome(x);

	if (strcmp(actual, expected) != 0)
		fail_msg("case %zu gave %s", number, actual);
}

TEST(names_that_agree_get_one_spelling)
{
	static const struct {
		struct example request;
		const char *sent;
	} cases[] = {
		{{API, API, HOST(API)}, "https://" API},
		{{API, API, HOST("API.Example.com.")}, "https://" API},
		{{API, API, HOST(API ":443")}, "https://" API ":443"},
		{{API, API, NULL, API, "https"}, "https://" API},
		{{API, API, HOST(API ".:443"), API, "HTTPS"}, "https://" API},
		{{API ":8443", API, HOST(API ":8443")}, "https://" API ":8443"},
		{{API ":80", NULL, HOST(API)}, "http://" API},
		{{ADDRESS, NULL, HOST(ADDRESS)}, "https://" ADDRESS},
		{{ADDRESS, API, HOST(API)}, "https://" API},
		{{ADDRESS ":80", NULL, HOST(API)}, "http://" API},
		{{"[2001:db8::1]", NULL, HOST("[2001:DB8:0::1]:443")},
		 "https://[2001:db8::1]:443"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		check(&cases[i].request, i, cases[i].sent);
}

TEST(names_that_disagree_are_denied)
{
	static const struct example cases[] = {
		{API, NULL, HOST(API)},
		{API, OTHER, HOST(API)},
		{API, OTHER, HOST(OTHER)},
		{API, API, HOST(OTHER)},
		{API, API, HOST(ADDRESS)},
		{API, API, HOST(API ":80")},
		{API, API, NULL, OTHER},
		{API, API, HOST(API), OTHER},
		{API, API, HOST(OTHER), API},
		{API, API, HOST(API ":80"), API},
		{API, API, HOST(API), API, "http"},
		{API ":80", NULL, HOST(API), API, "https"},
		{API ":80", NULL, HOST(OTHER)},
		{ADDRESS, NULL, HOST(API)},
		{ADDRESS, API, HOST(OTHER)},
		{ADDRESS, API, HOST(ADDRESS)},
		{ADDRESS, "203.0.113.8", HOST("203.0.113.8")},
		{ADDRESS ":80", NULL, HOST("203.0.113.8")},
		{ADDRESS ":80", NULL, HOST(OTHER), API},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		check(&cases[i], i, "403");
}

TEST(a_missing_or_malformed_host_is_a_bad_request)
{
	static const struct example cases[] = {
		{API, API},
		{API, API, HOST("")},
		{API, API, HOST(API) HOST(API)},
		{API, API, HOST(API) HOST(API), API},
		{API, API, HOST(API ", " API)},
		{API, API, HOST(API ":65979")},
		{API, API, HOST(API), "user@" API},
		{API, API, HOST(API "/"), API},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		check(&cases[i], i, "400");
}

TEST(only_a_name_on_a_bare_address_is_a_claim)
{
	struct route named = route_of(API, API), bare = route_of(ADDRESS, NULL);

	assert_null(route_destination(&named, &named.to.host).claimed);
	assert_null(route_destination(&bare, &bare.to.host).claimed);
	assert_ptr_equal(route_destination(&bare, &named.to.host).claimed,
			 &named.to.host);
	assert_ptr_equal(route_destination(&bare, &named.to.host).to, &bare.to);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_that_agree_get_one_spelling),
		cmocka_unit_test(names_that_disagree_are_denied),
		cmocka_unit_test(a_missing_or_malformed_host_is_a_bad_request),
		cmocka_unit_test(only_a_name_on_a_bare_address_is_a_claim),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
