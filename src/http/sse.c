#include "http/sse.h"

void sse_head(struct http_msg *response)
{
	response->has_body = true;
	response->has_length = false;
	http_remove(response, S("cache-control"));
	http_add(response, S("content-type"), S("text/event-stream"));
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
