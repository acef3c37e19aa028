#include "gateway/names.h"

#include "unit/gateway/support.h"
#include "wire/gateway.h"

#define FIRST 0x2c800000U /* 44.128.0.0 */

static struct host numbered(uint32_t n)
{
	AUTO(freep) char *text = xasprintf("n%u.example.com", n);

	return host_of(text);
}

TEST(each_name_keeps_its_address_until_the_pool_or_the_table_is_full)
{
	static const uint32_t sizes[] = {0, 1, 254, 4 * GATEWAY_NAMES_MAX};

	for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
		struct names *names = names_new();
		uint32_t most = MIN(sizes[i], GATEWAY_NAMES_MAX), address = 0;
		struct host name, found;

		names_set_pool(names, FIRST, sizes[i]);
		for (uint32_t n = 0; n <= most; n++) {
			name = numbered(n);
			assert_false(names_find(names, &name, &address));
			assert_int_equal(names_add(names, &name, &address),
					 n < most);
			assert_true(n == most || address == FIRST + n);
		}
		for (uint32_t n = 0; n < most; n++) {
			name = numbered(n);
			assert_true(names_find(names, &name, &address));
			assert_int_equal(address, FIRST + n);
			assert_true(names_reverse(names, address, &found));
			assert_true(host_eq(&found, &name));
		}
		names_free(names);
	}
}

TEST(an_address_is_a_name_or_itself_or_nothing)
{
	static const struct {
		uint32_t address;
		bool known, is_addr;
		const char *text;
	} cases[] = {
		{FIRST - 1, true, true, "44.127.255.255"},
		{FIRST, true, false, API},
		{FIRST + 1, false, true, "44.128.0.1"},
		{FIRST + 255, false, true, "44.128.0.255"},
		{FIRST + 256, true, true, "44.128.1.0"},
	};
	struct names *names = names_new();
	struct host host = host_of(API);
	uint32_t address = 0;

	names_set_pool(names, FIRST, 256);
	assert_true(names_add(names, &host, &address));
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(names_reverse(names, cases[i].address, &host),
				 cases[i].known);
		assert_int_equal(host.is_addr, cases[i].is_addr);
		assert_string_equal(host.text, cases[i].text);
	}
	names_free(names);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			each_name_keeps_its_address_until_the_pool_or_the_table_is_full),
		cmocka_unit_test(an_address_is_a_name_or_itself_or_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
