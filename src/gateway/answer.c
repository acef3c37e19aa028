#include "gateway/answer.h"

void answer_json(struct http_stream *guest, uint16_t status, struct slice json)
{
	AUTO(http_msg_fini) struct http_msg head = {0};

	head.status = status;
	head.has_body = head.has_length = true;
	head.length = json.len;
	http_add(&head, S("Content-Type"), S("application/json"));
	http_add(&head, S("Cache-Control"), S("no-store"));
	guest->ops->send_head(guest, &head);
	guest->ops->send_body(guest, json);
	guest->ops->send_end(guest, &(struct http_msg){0});
}

void answer_refusal(struct http_stream *guest, const struct refusal *why,
		    const struct endpoint *to)
{
	AUTO(buf_fini) struct buf body = buf_new(REFUSAL_JSON_MAX);

	refusal_json(why, to, &body);
	answer_json(guest, why->status, buf_slice(&body));
}
