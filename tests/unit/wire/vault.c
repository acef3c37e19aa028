#include "wire/vault.h"

#include "unit/unit.h"

#define UUID "123e4567-e89b-42d3-a456-426614174000"

TEST(names)
{
	static const struct {
		struct slice text;
		bool valid;
	} cases[] = {
		{S_INIT("github"), true}, {S_INIT("_A-1.b"), true},
		{S_INIT("0"), true},	  {S_INIT(UUID), true},
		{S_INIT(""), false},	  {S_INIT("-x"), false},
		{S_INIT(".."), false},	  {S_INIT("a/b"), false},
		{S_INIT("a b"), false},	  {S_INIT("a=b"), false},
		{S_INIT("a\0b"), false},  {S_INIT("a\n"), false},
		{S_INIT("a'--"), false},  {S_INIT("caf\xc3\xa9"), false},
	};
	char name[VAULT_NAME_LEN + 1];
	struct err e;

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		int result =
			vault_name_parse(cases[i].text, "tenant", name, &e);

		assert_int_equal(result, cases[i].valid ? 0 : -1);
		if (cases[i].valid)
			assert_slice(cases[i].text, name);
		else
			assert_contains(e.text, "a tenant's name is");
	}
}

TEST(a_name_has_a_greatest_length)
{
	char text[VAULT_NAME_LEN + 1] = "", name[VAULT_NAME_LEN + 1];
	struct slice too_long = slice_of(text, sizeof(text));
	struct err e;

	memset(text, 'a', sizeof(text));
	assert_int_equal(vault_secret_name_parse(too_long, name, &e), -1);
	assert_int_equal(
		vault_secret_name_parse(slice_skip(too_long, 1), name, &e), 0);
}

TEST(a_secret_is_not_named_by_a_uuid)
{
	char name[VAULT_NAME_LEN + 1];
	struct err e;

	assert_int_equal(vault_secret_name_parse(S(UUID), name, &e), -1);
	assert_contains(e.text, "--id");
}

TEST(uuids)
{
	static const char *const invalid[] = {
		"",
		(UUID "0"),
		"123e4567e89b42d3a456426614174000",
		"123e4567-e89b-42d3-a456-42661417400g",
		"123e456-7e89b-42d3-a456-426614174000",
	};
	char id[VAULT_UUID_LEN + 1];

	assert_true(vault_uuid_parse(S("123E4567-E89B-42D3-A456-426614174000"),
				     id));
	assert_string_equal(id, UUID);
	for (size_t i = 0; i < ARRAY_LEN(invalid); i++)
		assert_false(vault_uuid_parse(slice_str(invalid[i]), id));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names),
		cmocka_unit_test(a_name_has_a_greatest_length),
		cmocka_unit_test(a_secret_is_not_named_by_a_uuid),
		cmocka_unit_test(uuids),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
