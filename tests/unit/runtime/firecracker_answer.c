#include "runtime/firecracker/answer.h"
#include "unit/unit.h"

#define BAD_REQUEST "HTTP/1.1 400 \r\nContent-Length: "

static const struct {
	const char *answer;
	const char *complaint; /* NULL for success */
} cases[] = {
	{"HTTP/1.1 204 \r\nServer: Firecracker API\r\nConnection: keep-alive\r\n\r\n"},
	{BAD_REQUEST "27\r\n\r\n{\"fault_message\":\"no disk\"}", "no disk"},
	{BAD_REQUEST "4\r\n\r\n\033[2J", "\\x1b[2J"},
	{"HTTP/1.1 2040 Odd\r\n\r\n", "2040 Odd"},
	{BAD_REQUEST "99999999\r\n\r\n", "its answer is malformed"},
	{BAD_REQUEST "-1\r\n\r\n", "its answer is malformed"},
	{"SSH-2.0 204\r\n\r\n", "its answer is malformed"},
};

TEST(an_answer_is_judged_only_when_whole)
{
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct slice all = slice_str(cases[i].answer);
		struct err e;

		for (size_t n = 0; n < all.len; n++)
			assert_int_equal(
				firecracker_answer(slice_head(all, n), &e), 0);
		assert_int_equal(firecracker_answer(all, &e),
				 cases[i].complaint == NULL ? 1 : -1);
		if (cases[i].complaint != NULL)
			assert_string_equal(e.text, cases[i].complaint);
	}
}

TEST(an_answer_to_no_request_is_refused)
{
	struct slice two = S("HTTP/1.1 204 \r\n\r\nHTTP/1.1 204 \r\n\r\n");
	struct err e;

	assert_int_equal(firecracker_answer(two, &e), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_answer_is_judged_only_when_whole),
		cmocka_unit_test(an_answer_to_no_request_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
