#include "http/sse.h"

#define MEDIA_TYPE "text/event-stream"
#define FIELDS_MAX 256 /* all of an event but its data lines */

static bool lists_events(struct slice list)
{
	while (list.len > 0) {
		struct slice range = slice_cut(&list, ',');

		if (slice_eq_nocase(slice_trim(slice_cut(&range, ';')),
				    S(MEDIA_TYPE)))
			return true;
	}
	return false;
}

bool sse_wanted(const struct http_msg *request)
{
	const struct http_field *f = NULL;

	while ((f = http_next(request, S("accept"), f)) != NULL)
		if (lists_events(f->value))
			return true;
	return false;
}

void sse_head(struct http_msg *response)
{
	response->has_body = true;
	response->has_length = false;
	http_remove(response, S("cache-control"));
	http_add(response, S("content-type"), S(MEDIA_TYPE));
	http_add(response, S("cache-control"), S("no-store"));
	/* Or nginx would hold events back. */
	http_add(response, S("x-accel-buffering"), S("no"));
}

static void put_data(struct buf *out, struct slice data)
{
	for (;;) {
		size_t end =
			MIN(slice_find(data, '\n'), slice_find(data, '\r'));

		buf_str(out, "data: ");
		buf_put(out, slice_head(data, end));
		buf_u8(out, '\n');
		if (end == data.len)
			return;
		data = slice_skip(data, end);
		data = slice_skip(data, slice_starts(data, S("\r\n")) ? 2 : 1);
	}
}

void sse_put(struct buf *out, const struct sse_event *event)
{
	buf_printf(out, "event: %s\n", event->name);
	put_data(out, event->data);
	if (event->has_id) {
		buf_str(out, "id: ");
		buf_decimal(out, event->id);
		buf_u8(out, '\n');
	}
	buf_u8(out, '\n');
}

bool sse_send(struct http_stream *s, const struct sse_event *event)
{
	size_t most = FIELDS_MAX + sizeof("data: ") * event->data.len;
	AUTO(buf_fini) struct buf text = buf_new(most);

	sse_put(&text, event);
	REQUIRE(!text.bad);
	return s->ops->send_body(s, buf_slice(&text));
}

bool sse_keep_alive(struct http_stream *s)
{
	return s->ops->send_body(s, S(SSE_KEEP_ALIVE));
}
