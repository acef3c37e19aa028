/* GET /files: a file, or a range of it. Distrusts the guest. */
#include <inttypes.h>

#include "base/mem.h"
#include "server/data/file_call.h"
#include "server/envd/handlers.h"
#include "server/envd/rpc.h"
#include "server/sandboxes.h"
#include "store/e2b.h"

/* In the call's arena. */
struct download {
	struct file_call file;
	const char *path;
	bool ranged, from_end;
	uint64_t first, size; /* the second is of the whole file */
};

/* What a browser may show, or embed. None of these is given an origin. */
static const struct {
	const char *extension, *type;
} types[] = {
	{".csv", "text/csv; charset=utf-8"},
	{".gif", "image/gif"},
	{".html", "text/html; charset=utf-8"},
	{".jpeg", "image/jpeg"},
	{".jpg", "image/jpeg"},
	{".json", "application/json"},
	{".md", "text/plain; charset=utf-8"},
	{".mp3", "audio/mpeg"},
	{".mp4", "video/mp4"},
	{".pdf", "application/pdf"},
	{".png", "image/png"},
	{".svg", "image/svg+xml"},
	{".txt", "text/plain; charset=utf-8"},
	{".wav", "audio/wav"},
	{".webm", "video/webm"},
	{".webp", "image/webp"},
};

static const char *type_of(const char *path)
{
	for (size_t i = 0; i < ARRAY_LEN(types); i++)
		if (slice_eq_nocase(slice_str(strrchr(path, '.')),
				    slice_str(types[i].extension)))
			return types[i].type;
	return "application/octet-stream";
}

/* RFC 8187, 3.2. */
static void add_name(struct call *c, struct slice name)
{
	AUTO(buf_fini) struct buf value = buf_new(4 * (size_t)PATH_MAX);

	buf_str(&value, "inline; filename*=utf-8''");
	for (size_t i = 0; i < name.len; i++) {
		if (ascii_is_alnum(name.ptr[i]) ||
		    slice_has(S("-._"), name.ptr[i]))
			buf_u8(&value, name.ptr[i]);
		else
			buf_printf(&value, "%%%02X", name.ptr[i]);
	}
	http_add(&c->reply, S("content-disposition"),
		 arena_copy(&c->arena, buf_slice(&value)));
}

/* RFC 9110, 14.4. Returns the status. */
static uint16_t add_range(const struct download *d)
{
	struct call *c = d->file.call;
	uint64_t count = d->file.left;
	uint64_t first = d->from_end ? d->size - MIN(count, d->size) : d->first;
	AUTO(freep)
	char *value =
		count == 0 ? xasprintf("bytes */%" PRIu64, d->size)
			   : xasprintf("bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64,
				       first, first + count - 1,
				       MAX(d->size, first + count));

	http_add(&c->reply, S("content-range"),
		 arena_copy(&c->arena, slice_str(value)));
	return count == 0 ? 416 : 206;
}

static void begin(struct download *d)
{
	struct call *c = d->file.call;

	add_name(c, service_file_name(slice_str(d->path)));
	http_add(&c->reply, S("accept-ranges"), S("bytes"));
	/* It is the guest's, and may be on the API's origin. */
	http_add(&c->reply, S("content-security-policy"), S("sandbox"));
	d->file.begun = c->reply.has_length = true;
	c->reply.length = d->file.left;
	call_begin(c, d->ranged ? add_range(d) : 200, type_of(d->path));
}

static int on_record(struct file_call *f, struct record *r)
{
	struct download *d = CONTAINER_OF(f, struct download, file);

	if (f->begun)
		return answer_content.on_record(f, r);

	uint64_t size = rd_be64(&r->body);
	if (r->type != RECORD_SIZE || !rd_done(&r->body))
		return -1;
	if (f->count++ == 0) {
		d->size = size;
		return 0;
	}
	if (size > f->size_max)
		return -1;
	f->left = size;
	begin(d);
	return 0;
}

static int on_done(struct file_call *f)
{
	return answer_content.on_done(f);
}

/* RFC 9110, 14.2 lets us ignore all but one well-formed range. */
static void read_range(struct download *d)
{
	const struct http_msg *head = &d->file.call->head;
	struct slice last = http_value(head, S("range"));
	struct slice unit = slice_cut(&last, '=');
	bool has_dash = slice_has(last, '-');
	struct slice first = slice_cut(&last, '-');
	uint64_t from = 0, to = INT64_MAX - 1;

	if (!slice_eq_nocase(unit, S("bytes")) || !has_dash ||
	    first.len + last.len == 0 ||
	    http_next(head, S("if-range"), NULL) != NULL ||
	    (first.len > 0 && !slice_to_u64(first, INT64_MAX, &from)) ||
	    (last.len > 0 && !slice_to_u64(last, INT64_MAX - 1, &to)) ||
	    to < from)
		return;
	d->ranged = true;
	d->from_end = first.len == 0;
	d->first = from;
	d->file.size_max = d->from_end ? to : to - from + 1;
}

int envd_read_transfer(struct call *c, const char **path, const char **user)
{
	/* A page that has a signed URL may read the answer. */
	http_add(&c->reply, S("access-control-allow-origin"), S("*"));
	*path = call_query(c, "path");
	*user = call_query(c, "username");
	if (slice_str(*user).len == 0)
		*user = c->e2b->user;
	if (slice_str(*path).len == 0)
		*path = NULL;
	if (slice_str(*path).len >= PATH_MAX ||
	    slice_str(*user).len >= LOGIN_NAME_MAX)
		return call_fail(c, API_INVALID,
				 "the path or the username is too long");
	return 0;
}

int envd_download(struct call *c)
{
	static const struct file_answer answer = {on_record, on_done,
						  .refuse = rpc_refuse_service};
	struct download *d = arena_alloc(&c->arena, 1, sizeof(*d));
	struct file_call *f = &d->file;

	*f = (struct file_call){c, &answer, .size_max = INT64_MAX};
	c->state = f;
	if (envd_read_transfer(c, &d->path, &f->user) < 0)
		return -1;
	if (d->path == NULL)
		return call_fail(c, API_INVALID, "the query must have a path");
	read_range(d);
	file_call_add(f, SERVICE_ENVD "read");
	file_call_add(f, d->path);
	file_call_add(f, d->from_end ? "end" : service_number(c, d->first));
	file_call_add(f, service_number(c, f->size_max));
	return sandboxes_use(c);
}
