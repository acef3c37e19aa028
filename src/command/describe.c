/* The table of commands as JSON, from which the manual and completions come. */
#include "command/describe.h"

#include "base/text.h"

static void add_text(struct buf *out, const char *key, const char *text)
{
	if (text == NULL)
		return;
	buf_printf(out, ", \"%s\": ", key);
	text_json(out, slice_str(text));
}

static void open_named(struct buf *out, const char *name, bool first)
{
	buf_str(out, first ? "\n{\"name\": " : ",\n{\"name\": ");
	text_json(out, slice_str(name));
}

static void add_options(struct buf *out, const struct cli_option *options)
{
	buf_str(out, ", \"options\": [");
	for (size_t i = 0; options != NULL && options[i].name != NULL; i++) {
		const struct cli_option *o = &options[i];

		open_named(out, o->name, i == 0);
		add_text(out, "value", o->value);
		add_text(out, "help", o->help);
		if (o->letter != '\0')
			add_text(out, "letter", (char[]){o->letter, '\0'});
		if (o->repeatable)
			buf_str(out, ", \"repeatable\": true");
		buf_u8(out, '}');
	}
	buf_u8(out, ']');
}

void cli_describe(const struct cli_command *const *table, size_t count,
		  struct buf *out)
{
	buf_u8(out, '[');
	for (size_t i = 0; i < count; i++) {
		const struct cli_command *c = table[i];

		open_named(out, c->name, i == 0);
		add_text(out, "summary", c->summary);
		add_text(out, "operands", c->operands);
		add_text(out, "details", c->details);
		add_text(out, "program", c->program);
		add_options(out, c->options);
		buf_u8(out, '}');
	}
	buf_str(out, "]\n");
}
