#include "command/cli.h"

#define HELP_WIDTH 79
#define OPTION_COLUMN 28

void cli_help_row(struct buf *out, struct slice term, const char *text,
		  size_t column)
{
	struct slice rest = slice_str(text);
	size_t at = 2 + term.len;

	buf_printf(out, "  %.*s", SLICE_FMT(term));
	for (bool first = true; rest.len > 0; first = false) {
		struct slice word = slice_cut(&rest, ' ');

		if (first ? at + 2 > column : at + 1 + word.len > HELP_WIDTH) {
			buf_u8(out, '\n');
			at = 0;
		}
		size_t gap = at < column ? column - at : 1;

		buf_printf(out, "%*s%.*s", (int)gap, "", SLICE_FMT(word));
		at += gap + word.len;
	}
	buf_u8(out, '\n');
}

static void option_row(struct buf *out, const struct cli_option *o)
{
	AUTO(buf_fini) struct buf term = buf_new(KIB);

	if (o->letter != '\0')
		buf_printf(&term, "-%c, ", o->letter);
	buf_printf(&term, "--%s", o->name);
	if (o->value != NULL)
		buf_printf(&term, " %s", o->value);
	if (o->repeatable)
		buf_str(&term, " ...");
	cli_help_row(out, buf_slice(&term), o->help, OPTION_COLUMN);
}

void cli_help(const struct cli_command *command, struct buf *out)
{
	static const struct cli_option help = {
		.name = "help", .help = "Show this text", .letter = 'h'};
	const struct cli_option *o = command->options;

	buf_printf(out, "Usage: airlock %s", command->name);
	if (o != NULL)
		buf_str(out, " [options]");
	if (command->operands != NULL)
		buf_printf(out, " %s", command->operands);
	buf_printf(out, "\n\n%s\n\nOptions:\n", command->summary);
	for (; o != NULL && o->name != NULL; o++)
		option_row(out, o);
	option_row(out, &help);
	if (command->details != NULL)
		buf_printf(out, "\n%.*s\n",
			   SLICE_FMT(slice_trim(slice_str(command->details))));
}
