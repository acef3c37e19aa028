/* The tools on files, which the guest's services carry out as its user. */
#include <inttypes.h>
#include <sys/stat.h>

#include "base/text.h"
#include "mcp/call.h"

#define READ_DEFAULT (64 * KIB)
#define READ_MAX (512 * KIB)
#define LISTING_MAX (64 * KIB)
#define UTF8_LEN_MAX 4
#define NUMBER_SIZE 24
#define NOTE_SIZE 128
#define WAIT_MS 120000

struct transfer {
	/* Takes a record other than DONE and FAILED. False if it is wrong. */
	bool (*on_record)(struct transfer *t, struct record *r);
	void (*on_done)(struct call *c, struct transfer *t);
	struct buf data;
	uint64_t offset, length;
	uint64_t unlisted;
	bool base64;
};

static void take_record(struct call *c, struct record *r)
{
	struct transfer *t = c->state;
	struct err e;

	if (r->type == RECORD_DONE) {
		t->on_done(c, t);
	} else if (r->type == RECORD_FAILED) {
		rd_u8(&r->body);
		err_fill(&e, ERR_FAILED, "%.*s", SLICE_FMT(r->body.rest));
		call_fail(c, e.text);
	} else if (!t->on_record(t, r)) {
		call_fail(c, "the sandbox's answer is malformed");
	}
}

static void on_output(void *owner, enum guest_stream stream,
		      UNUSED uint64_t seq, struct slice data)
{
	struct call *c = owner;
	struct record r;
	struct err e;

	while (stream == STREAM_STDOUT && c->remote != NULL) {
		int got = record_read(&c->records, &data, &r, &e);

		if (got == 0)
			return;
		if (got < 0)
			call_fail(c, "the sandbox's answer is malformed");
		else
			take_record(c, &r);
	}
}

static void on_done(void *owner, const struct err *e)
{
	if (e != NULL)
		call_fail_remote(owner, e);
	else
		call_fail(owner, "the sandbox's answer is cut short");
}

static void ask(struct call *c, const char *const *argv,
		const struct transfer *how)
{
	static const struct resident_stream_ops ops = {.on_output = on_output,
						       .on_done = on_done};
	struct resident_command command = {.argv = (char *const *)argv,
					   .more_input = true,
					   .service = true};
	struct transfer *t = c->state = arena_alloc(&c->arena, 1, sizeof(*t));

	*t = *how;
	c->remote = resident_pipe(&c->box->keeper, &command, &ops, c);
	timer_start(&c->deadline, WAIT_MS);
}

static int read_path(struct call *c, const char **path, struct err *e)
{
	if (call_require(c, "path", e) < 0)
		return -1;
	return call_text(c, "path", PATH_MAX - 1, path, e);
}

static int read_encoding(struct call *c, bool *base64, struct err *e)
{
	struct slice name = S("utf-8");

	if (call_bytes(c, "encoding", &name, e) < 0)
		return -1;
	*base64 = slice_eq(name, S("base64"));
	if (!*base64 && !slice_eq(name, S("utf-8")))
		return err_set(e, ERR_INVALID,
			       "encoding must be utf-8 or base64");
	return 0;
}

static const char *decimal(struct call *c, uint64_t n)
{
	struct buf room = call_room(c, NUMBER_SIZE);

	buf_decimal(&room, n);
	return arena_str(&c->arena, buf_slice(&room));
}

/* read_file */

static bool on_data(struct transfer *t, struct record *r)
{
	if (r->type == RECORD_DATA)
		buf_put(&t->data, r->body.rest);
	return !t->data.bad &&
	       (r->type == RECORD_DATA || r->type == RECORD_SIZE);
}

/* A little more was asked for, to tell if there is any and to end a letter. */
static void on_read(struct call *c, struct transfer *t)
{
	AUTO(buf_fini) struct buf encoded = buf_new(2 * READ_MAX);
	struct buf note = call_room(c, NOTE_SIZE);
	struct slice all = buf_slice(&t->data);
	size_t len = MIN(all.len, t->length);

	while (!t->base64 && len < all.len && (all.ptr[len] & 0xc0) == 0x80)
		len++;
	struct slice part = slice_head(all, len);

	if (len < all.len)
		buf_printf(&note, "[The file goes on at offset %" PRIu64 ".]",
			   t->offset + len);
	if (t->base64) {
		text_base64(&encoded, part);
		call_answer(c, buf_slice(&encoded), buf_slice(&note));
	} else if (text_utf8_span(part) == part.len) {
		call_answer(c, part, buf_slice(&note));
	} else {
		call_fail(c, "this is not UTF-8 text; set encoding to base64");
	}
}

static int read_file(struct call *c, struct err *e)
{
	struct transfer t = {on_data, on_read, .length = READ_DEFAULT};
	const char *path = NULL;

	if (read_path(c, &path, e) < 0 || read_encoding(c, &t.base64, e) < 0 ||
	    call_number(c, "offset", 0, INT64_MAX, &t.offset, e) < 0 ||
	    call_number(c, "length", 1, READ_MAX, &t.length, e) < 0)
		return -1;
	t.data = call_room(c, t.length + UTF8_LEN_MAX);
	ask(c,
	    (const char *[]){"read", path, decimal(c, t.offset),
			     decimal(c, t.data.cap), NULL},
	    &t);
	return 0;
}

const struct tool tool_read_file = {
	"read_file",
	(const char *const[]){"path", "encoding", "offset", "length", NULL},
	read_file,
};

/* write_file */

static bool on_size(UNUSED struct transfer *t, struct record *r)
{
	return r->type == RECORD_SIZE;
}

static void on_written(struct call *c, struct transfer *t)
{
	struct buf text = call_room(c, NOTE_SIZE);

	buf_printf(&text, "Wrote %" PRIu64 " bytes.", t->length);
	call_answer(c, buf_slice(&text), S(""));
}

/* A message is far shorter than what may wait to be sent. */
static void send_record(struct call *c, enum record_type type,
			struct slice body)
{
	AUTO(buf_fini) struct buf record = buf_new(RECORD_HEAD_LEN + body.len);

	record_put(&record, type, body);
	resident_write(c->remote, buf_slice(&record));
}

static int read_content(struct call *c, struct slice *out, struct err *e)
{
	bool base64 = false;

	if (call_require(c, "content", e) < 0 ||
	    call_bytes(c, "content", out, e) < 0 ||
	    read_encoding(c, &base64, e) < 0)
		return -1;
	if (!base64)
		return 0;
	struct buf bytes = call_room(c, out->len + 1);

	if (!text_unbase64(&bytes, *out))
		return err_set(e, ERR_INVALID, "content is not base64");
	*out = buf_slice(&bytes);
	return 0;
}

static int write_file(struct call *c, struct err *e)
{
	struct buf head = call_room(c, RECORD_HEAD_LEN + PATH_MAX);
	struct slice content = {0};
	const char *path = NULL;
	bool append = false;

	if (read_path(c, &path, e) < 0 || read_content(c, &content, e) < 0 ||
	    call_flag(c, "append", &append, e) < 0)
		return -1;
	ask(c, (const char *[]){"write", NULL},
	    &(struct transfer){on_size, on_written, .length = content.len});
	buf_u8(&head, append ? WRITE_PARENTS | WRITE_APPEND : WRITE_PARENTS);
	buf_be16(&head, 0);
	buf_str(&head, path);
	send_record(c, RECORD_FILE, buf_slice(&head));
	for (; content.len > 0; content = slice_skip(content, RECORD_BODY_MAX))
		send_record(c, RECORD_DATA,
			    slice_head(content, RECORD_BODY_MAX));
	send_record(c, RECORD_DONE, S(""));
	return 0;
}

const struct tool tool_write_file = {
	"write_file",
	(const char *const[]){"path", "content", "encoding", "append", NULL},
	write_file,
};

/* list_directory */

/* A name is made printable, so that it cannot pass for several entries. */
static bool on_entry(struct transfer *t, struct record *r)
{
	AUTO(buf_fini) struct buf line = buf_new(LISTING_MAX);
	struct file_entry f = file_entry_get(&r->body);

	if (r->type != RECORD_ENTRY || r->body.bad)
		return false;
	text_printable(&line, f.path);
	if (S_ISDIR(f.mode)) {
		buf_str(&line, "/");
	} else if (S_ISLNK(f.mode)) {
		buf_str(&line, " -> ");
		text_printable(&line, f.link_target);
	} else {
		buf_printf(&line, "\t%" PRIu64, f.size);
	}
	buf_str(&line, "\n");
	if (!line.bad)
		buf_put(&t->data, buf_slice(&line));
	t->unlisted += line.bad || t->data.bad;
	return true;
}

static void on_listed(struct call *c, struct transfer *t)
{
	struct buf note = call_room(c, NOTE_SIZE);

	if (t->unlisted > 0)
		buf_printf(&note, "[%" PRIu64 " more entries are left out.]",
			   t->unlisted);
	call_answer(c, buf_slice(&t->data), buf_slice(&note));
}

static int list_directory(struct call *c, struct err *e)
{
	const char *path = ".";

	if (call_text(c, "path", PATH_MAX - 1, &path, e) < 0)
		return -1;
	ask(c, (const char *[]){"list", path, "1", NULL},
	    &(struct transfer){on_entry, on_listed, call_room(c, LISTING_MAX)});
	return 0;
}

const struct tool tool_list_directory = {
	"list_directory",
	(const char *const[]){"path", NULL},
	list_directory,
};
