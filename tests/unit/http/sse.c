#include "http/sse.h"

#include "unit/unit.h"

TEST(data_cannot_begin_another_field)
{
	static const struct {
		struct sse_event event;
		const char *text;
	} cases[] = {
		{{"a", .data = S_INIT("")}, "event: a\ndata: \n\n"},
		{{"a", true, 0, S_INIT("{}")}, "event: a\ndata: {}\nid: 0\n\n"},
		{{"a", .data = S_INIT("1\n\nid: 2\r\n3\r")},
		 "event: a\ndata: 1\ndata: \ndata: id: 2\ndata: 3\ndata: \n\n"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(buf_fini) struct buf out = buf_new(KIB);

		sse_put(&out, &cases[i].event);
		assert_slice(buf_slice(&out), cases[i].text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(data_cannot_begin_another_field),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
