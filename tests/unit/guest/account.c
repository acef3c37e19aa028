#include "guest/account.h"
#include "base/buf.h"
#include "unit/unit.h"

#define PASSWD                                                                 \
	"root:x:0:0:root:/root:/bin/sh\n"                                      \
	"\n"                                                                   \
	"blank:x:::::\n"                                                       \
	"minus:x:4294967295:5::/:\n"                                           \
	"user:x:1000:100:A. User:/home/user:/bin/sh\n"                         \
	"user:x:2000:2000::/second:"
#define GROUP                                                                  \
	"users:x:100:user\n"                                                   \
	"sudo:x:27:other,user\n"                                               \
	"near:x:28:username,use\n"                                             \
	"blank:x::user"

TEST(a_user_is_found_by_name_or_uid)
{
	static const struct {
		const char *user, *name, *home;
		unsigned uid, gid, ngroups, last_group;
	} cases[] = {
		{"root", "root", "/root", 0, 0, 1, 0},
		{"0", "root", "/root", 0, 0, 1, 0},
		{"user", "user", "/home/user", 1000, 100, 2, 27},
		{"2000", "user", "/second", 2000, 2000, 3, 27},
		{"1000:0", "user", "/home/user", 1000, 0, 1, 0},
		{"7:8", "", "/", 7, 8, 1, 8},
	};
	struct account a;
	struct err e;

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_return_code(account_parse(cases[i].user, S(PASSWD),
						 S(GROUP), &a, &e),
				   0);
		assert_string_equal(a.name, cases[i].name);
		assert_string_equal(a.home, cases[i].home);
		assert_int_equal(a.uid, cases[i].uid);
		assert_int_equal(a.gid, cases[i].gid);
		assert_int_equal(a.ngroups, cases[i].ngroups);
		assert_int_equal(a.groups[a.ngroups - 1], cases[i].last_group);
	}
}

TEST(a_broken_entry_never_means_root)
{
	static const char *const users[] = {
		"blank", "minus", "4294967295", "4294967296", "-1",
		"roo",	 "7",	  "7:",		":7",	      "user:0"};
	struct account a;
	struct err e;

	for (size_t i = 0; i < ARRAY_LEN(users); i++) {
		assert_int_equal(
			account_parse(users[i], S(PASSWD), S(GROUP), &a, &e),
			-1);
		assert_contains(e.text, users[i]);
	}
}

TEST(groups_are_bounded)
{
	AUTO(buf_fini) struct buf group = buf_new(MIB);
	struct account a;
	struct err e;

	for (unsigned gid = 1; gid < 3 * ACCOUNT_GROUPS_MAX; gid++)
		buf_printf(&group, "g:x:%u:root\n", gid);
	assert_return_code(
		account_parse("root", S(PASSWD), buf_slice(&group), &a, &e), 0);
	assert_int_equal(a.ngroups, ACCOUNT_GROUPS_MAX);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_user_is_found_by_name_or_uid),
		cmocka_unit_test(a_broken_entry_never_means_root),
		cmocka_unit_test(groups_are_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
