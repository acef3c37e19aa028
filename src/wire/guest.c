#include "wire/guest.h"

#include "base/arena.h"

#define LIST_LEN_MAX (256 * KIB)

bool guest_command_has_terminal(const struct guest_command *c)
{
	for (size_t i = 0; i < ARRAY_LEN(c->stdio); i++)
		if (c->stdio[i] == STDIO_TERMINAL)
			return true;
	return false;
}

bool guest_command_writes(const struct guest_command *c, unsigned stream)
{
	if (stream == STREAM_STDOUT || stream == STREAM_STDERR)
		return c->stdio[stream] == STDIO_PIPE;
	return stream == STREAM_TERMINAL && guest_command_has_terminal(c);
}

static char *get_string(struct reader *r, struct arena *a)
{
	struct slice s = rd_str32(r);

	if (slice_has(s, '\0'))
		r->bad = true;
	return arena_str(a, s);
}

void guest_put_list(struct buf *out, char *const *list)
{
	uint32_t count = 0;

	while (list != NULL && list[count] != NULL)
		count++;
	buf_be32(out, count);
	for (uint32_t i = 0; i < count; i++)
		buf_str32(out, slice_str(list[i]));
}

char **guest_get_list(struct reader *r, struct arena *a)
{
	size_t count = rd_be32(r);

	if (count > MIN(LIST_LEN_MAX, r->rest.len / sizeof(uint32_t))) {
		r->bad = true;
		count = 0;
	}
	char **list = arena_alloc(a, count + 1, sizeof(*list));
	for (size_t i = 0; i < count; i++)
		list[i] = get_string(r, a);
	return list;
}

void guest_put_size(struct buf *out, const struct winsize *size)
{
	buf_be16(out, size->ws_row);
	buf_be16(out, size->ws_col);
	buf_be16(out, size->ws_xpixel);
	buf_be16(out, size->ws_ypixel);
}

struct winsize guest_get_size(struct reader *r)
{
	struct winsize size;

	size.ws_row = rd_be16(r);
	size.ws_col = rd_be16(r);
	size.ws_xpixel = rd_be16(r);
	size.ws_ypixel = rd_be16(r);
	return size;
}

/* Both ends run Linux on one architecture, so the flags need no translation. */
static void put_terminal(struct buf *out, const struct guest_terminal *t)
{
	buf_str32(out, slice_str(t->name));
	buf_be32(out, t->modes.c_iflag);
	buf_be32(out, t->modes.c_oflag);
	buf_be32(out, t->modes.c_lflag);
	buf_str8(out, slice_of(t->modes.c_cc, sizeof(t->modes.c_cc)));
	guest_put_size(out, &t->size);
}

static void get_terminal(struct reader *r, struct arena *a,
			 struct guest_terminal *t)
{
	t->name = get_string(r, a);
	t->modes.c_iflag = rd_be32(r);
	t->modes.c_oflag = rd_be32(r);
	t->modes.c_lflag = rd_be32(r);
	struct slice keys = slice_head(rd_str8(r), sizeof(t->modes.c_cc));
	if (keys.len > 0)
		memcpy(t->modes.c_cc, keys.ptr, keys.len);
	t->size = guest_get_size(r);
}

void guest_put_command(struct buf *out, const struct guest_command *c)
{
	guest_put_list(out, c->argv);
	guest_put_list(out, c->env);
	buf_str32(out, slice_str(c->user));
	buf_str32(out, slice_str(c->cwd));
	for (size_t i = 0; i < ARRAY_LEN(c->stdio); i++)
		buf_u8(out, (uint8_t)c->stdio[i]);
	if (guest_command_has_terminal(c))
		put_terminal(out, &c->terminal);
}

void guest_get_command(struct reader *r, struct arena *a,
		       struct guest_command *out)
{
	*out = (struct guest_command){0};
	out->argv = guest_get_list(r, a);
	out->env = guest_get_list(r, a);
	out->user = get_string(r, a);
	out->cwd = get_string(r, a);
	for (size_t i = 0; i < ARRAY_LEN(out->stdio); i++) {
		uint8_t kind = rd_u8(r);

		if (kind > (i == STREAM_STDERR ? STDIO_STDOUT : STDIO_TERMINAL))
			r->bad = true;
		else
			out->stdio[i] = kind;
	}
	if (guest_command_has_terminal(out))
		get_terminal(r, a, &out->terminal);
	if (out->argv[0] == NULL)
		r->bad = true;
}

uint8_t guest_modes_of(const struct termios *t)
{
	return (t->c_lflag & ICANON ? MODE_LINES : 0) |
	       (t->c_lflag & ECHO ? MODE_ECHO : 0) |
	       (t->c_lflag & ISIG ? MODE_SIGNALS : 0) |
	       (t->c_iflag & ICRNL ? MODE_NEWLINE : 0);
}

static void set_flag(tcflag_t *flags, tcflag_t flag, bool on)
{
	*flags = on ? *flags | flag : *flags & ~flag;
}

void guest_modes_apply(struct termios *t, uint8_t modes)
{
	set_flag(&t->c_lflag, ICANON, modes & MODE_LINES);
	set_flag(&t->c_lflag, ECHO, modes & MODE_ECHO);
	set_flag(&t->c_lflag, ISIG, modes & MODE_SIGNALS);
	set_flag(&t->c_iflag, ICRNL, modes & MODE_NEWLINE);
	t->c_cc[VMIN] = 1;
	t->c_cc[VTIME] = 0;
}
