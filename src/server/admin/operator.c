#include "server/admin/operator.h"

#include <ctype.h>

#include "base/text.h"
#include "server/values.h"

#define OUTPUT_MAX (256 * MIB)
#define CELL_MAX 200

void errand_init(struct errand *r, const struct cli_args *args)
{
	*r = (struct errand){.args = args, .output = buf_new_wiped(OUTPUT_MAX)};
	settings_init(&r->settings);
}

void errand_fini(struct errand *r)
{
	settings_fini(&r->settings);
	arena_fini(&r->arena);
	buf_fini(&r->output);
}

int errand_run(struct errand *r, bool writes,
	       int (*work)(struct db *db, void *r, struct err *e),
	       struct err *e)
{
	AUTO(db_freep) struct db *db = NULL;

	if (settings_load(&r->settings, e) < 0 ||
	    db_open(r->settings.home.path, r->settings.database, true, &db, e) <
		    0 ||
	    db_transact(db, writes, work, r, e) < 0)
		return -1;
	return cli_print(&r->output, e);
}

/* A NULL row is the heading. */
static void put_cell(struct buf *out, const json_t *row, const char *column)
{
	const json_t *value = json_object_get(row, column);

	if (row == NULL)
		for (; *column != '\0'; column++)
			buf_u8(out, (uint8_t)toupper(*column));
	else if (json_is_integer(value))
		buf_decimal(out, (uint64_t)json_integer_value(value));
	else if (json_string_length(value) > 0)
		text_printable(out, slice_head(json_slice(value), CELL_MAX));
	else
		buf_str(out, "-");
}

static size_t column_width(const json_t *rows, const char *column)
{
	AUTO(buf_fini) struct buf cell = buf_new(OUTPUT_MAX);
	size_t width = strlen(column);

	for (size_t i = 0; i < json_array_size(rows); i++) {
		buf_clear(&cell);
		put_cell(&cell, json_array_get(rows, i), column);
		width = MAX(width, buf_len(&cell));
	}
	return width;
}

static void put_line(struct buf *out, const json_t *row,
		     const char *const *columns, const size_t *widths)
{
	for (size_t i = 0; columns[i] != NULL; i++) {
		size_t end = buf_len(out) + widths[i];

		put_cell(out, row, columns[i]);
		if (columns[i + 1] != NULL)
			buf_printf(out, "%*s  ", (int)(end - buf_len(out)), "");
	}
	buf_u8(out, '\n');
}

static void put_table(struct errand *r, const json_t *rows,
		      const char *const *columns)
{
	size_t count = 0;

	while (columns[count] != NULL)
		count++;

	size_t *widths = arena_alloc(&r->arena, count, sizeof(*widths));

	for (size_t i = 0; i < count; i++)
		widths[i] = column_width(rows, columns[i]);
	put_line(&r->output, NULL, columns, widths);
	for (size_t i = 0; i < json_array_size(rows); i++)
		put_line(&r->output, json_array_get(rows, i), columns, widths);
}

void errand_list(struct errand *r, const json_t *rows,
		 const char *const *columns)
{
	if (!cli_flag(r->args, "json")) {
		put_table(r, rows, columns);
		return;
	}
	for (size_t i = 0; i < json_array_size(rows); i++) {
		json_put(&r->output, json_array_get(rows, i));
		buf_u8(&r->output, '\n');
	}
}
