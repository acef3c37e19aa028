/*
 * The same bytes as a guest's commands and as a server's replies. A command
 * that passes is written as one line, which reads back the same.
 */
#include "fuzz/fuzz.h"
#include "gateway/smtp/wire.h"
#include "policy/mailbox.h"

static void check_one_line(struct slice text, struct slice *line)
{
	struct refusal why;

	REQUIRE(smtp_take_line(&text, line, &why) == 1 && text.len == 0);
	for (size_t i = 0; i < line->len; i++)
		REQUIRE(line->ptr[i] >= ' ' && line->ptr[i] <= '~');
}

static void check_command(struct slice line)
{
	static const struct smtp_offers all = {.eight_bit = true, .size = true};
	AUTO(buf_fini) struct buf out = buf_new(SMTP_REFUSAL_MAX);
	struct smtp_command c, again;
	struct refusal why;

	if (smtp_command_parse(line, &c, &why) < 0) {
		smtp_refusal_write(&out, "550 5.7.1", &why);
		check_one_line(buf_slice(&out), &line);
		return;
	}
	smtp_command_write(&out, &c, &all);
	check_one_line(buf_slice(&out), &line);
	REQUIRE(smtp_command_parse(line, &again, &why) == 0);
	REQUIRE(again.verb == c.verb && slice_eq(again.address, c.address) &&
		again.size == c.size && again.eight_bit == c.eight_bit);
	if (!mailbox_covers(S("*@example.com"), c.address))
		return;

	struct slice domain = c.address, name = slice_cut(&domain, '@');

	REQUIRE(slice_eq_nocase(domain, S("example.com")));
	for (size_t i = 0; i < name.len; i++)
		REQUIRE(!slice_has(S("%!\"\\<>(),:; "), name.ptr[i]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice in = slice_of(data, size), line;
	struct smtp_reply reply;
	struct refusal why;

	while (smtp_take_line(&in, &line, &why) > 0)
		check_command(line);
	for (in = slice_of(data, size);
	     smtp_take_reply(&in, &reply, &why) > 0;) {
		REQUIRE(reply.code >= 200 && reply.code <= 599);
		REQUIRE(slice_ends(reply.lines, S("\r\n")));
		REQUIRE(smtp_offers_in(&reply).size_max <= INT64_MAX);
	}
	return 0;
}
