#include "gateway/dial.h"

#include "unit/gateway/support.h"

TEST(a_denied_range_covers_the_addresses_that_lead_to_it)
{
	static const struct {
		const char *peer;
		bool denied;
	} cases[] = {
		{"203.0.113.7", true},
		{"64:ff9b::203.0.113.7", true},
		{"2002:cb00:7107::1", true},
		{"198.51.100.7", false},
		{"64:ff9b::198.51.100.7", false},
	};
	AUTO(policy_freep) struct policy *p = NULL;
	const struct endpoint to = {host_of("api.example.com"), 443};
	struct refusal why;
	struct err e;

	assert_int_equal(
		policy_parse(
			S("egress: {default_action: allow, deny: [{cidr: 203.0.113.0/24}]}"),
			&p, &e),
		0);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct dial d = {.to = &to,
				 .peer = {true, host_of(cases[i].peer).addr}};

		assert_int_equal(dial_is_denied(&d, p, &why), cases[i].denied);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_denied_range_covers_the_addresses_that_lead_to_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
