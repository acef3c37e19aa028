#include "client/table.h"

#include "base/text.h"

static void write_cell(struct buf *line, const json_t *item, const char *field)
{
	const json_t *value = json_object_get(item, field);
	const char *text = text_of(item, field);

	if (json_is_integer(value))
		buf_printf(line, "%" JSON_INTEGER_FORMAT,
			   json_integer_value(value));
	else
		text_printable(line, slice_str(text[0] != '\0' ? text : "-"));
}

/* The titles, if item is NULL. */
static int print_row(const struct column *columns, const json_t *item,
		     struct err *e)
{
	AUTO(buf_fini) struct buf line = buf_new(API_ANSWER_MAX);
	size_t start = 0;

	for (const struct column *c = columns; c->title != NULL; c++) {
		while (!line.bad && buf_len(&line) < start)
			buf_u8(&line, ' ');
		if (item == NULL)
			buf_str(&line, c->title);
		else
			write_cell(&line, item, c->field);
		start = MAX(start + c->width, buf_len(&line)) + 2;
	}
	buf_u8(&line, '\n');
	return cli_print(&line, e);
}

static int collect(void *arg, json_t *item, UNUSED struct err *e)
{
	return json_array_append(arg, item);
}

int table_print(struct api *a, const char *path, const struct column *columns,
		struct err *e)
{
	json_auto_t *all = json_array();

	if (api_each(a, path, collect, all, e) < 0)
		return -1;
	if (cli_flag(a->args, "json"))
		return print_json(all, e);
	if (print_row(columns, NULL, e) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(all); i++)
		if (print_row(columns, json_array_get(all, i), e) < 0)
			return -1;
	return 0;
}
