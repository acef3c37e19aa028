#include "runtime/mount_table.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/mem.h"

#define TABLE_MAX (64 * MIB)

static bool is_escape(const char *s)
{
	return s[0] == '\\' && strspn(s + 1, "01234567") >= 3;
}

/* The next field, with its \ooo escapes undone in place; "" past the last. */
static const char *next_field(char **line)
{
	char *field = strsep(line, " "), *out = field;

	if (field == NULL)
		return "";
	for (const char *in = field; *in != '\0'; in++) {
		if (is_escape(in)) {
			*out++ = (char)((in[1] & 3) << 6 | (in[2] & 7) << 3 |
					(in[3] & 7));
			in += 3;
		} else {
			*out++ = *in;
		}
	}
	*out = '\0';
	return field;
}

/* id parent device root point options [tag...] - type source options */
static bool parse_line(char *line, struct mount_entry *m)
{
	if (!slice_to_u64(slice_str(next_field(&line)), UINT64_MAX, &m->id))
		return false;
	next_field(&line);
	m->device = next_field(&line);
	m->root = next_field(&line);
	m->point = next_field(&line);
	while (strcmp(next_field(&line), "-") != 0)
		if (line == NULL)
			return false;
	m->type = next_field(&line);
	next_field(&line);
	m->options = next_field(&line);
	return true;
}

int mount_table_parse(struct slice text, struct mount_table *out, struct err *e)
{
	size_t lines = 1;

	for (struct slice rest = text; rest.len > 0; lines++)
		slice_cut(&rest, '\n');
	out->entries = xcalloc(lines, sizeof(*out->entries));
	out->text = slice_dup(text);
	for (char *rest = out->text; rest != NULL && *rest != '\0';)
		if (!parse_line(strsep(&rest, "\n"),
				&out->entries[out->count++]))
			return err_set(
				e, ERR_INVALID,
				"cannot read line %zu of the mount table",
				out->count);
	return 0;
}

int mount_table_read(struct mount_table *out, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(TABLE_MAX);

	if (file_read(AT_FDCWD, "/proc/self/mountinfo", &text, e) < 0)
		return -1;
	return mount_table_parse(buf_slice(&text), out, e);
}

void mount_table_fini(struct mount_table *t)
{
	free(t->entries);
	free(t->text);
	*t = (struct mount_table){0};
}
