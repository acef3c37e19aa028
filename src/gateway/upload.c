#include "gateway/upload.h"

static void pause_source(struct upload *u, bool paused)
{
	u->blocked = paused;
	if (u->has_body)
		u->from->ops->pause(u->from, paused);
}

void upload_init(struct upload *u, struct http_stream *from, bool has_body)
{
	*u = (struct upload){
		.from = from,
		.kept = buf_new(UPLOAD_KEPT_MAX + HTTP_UNPAUSED_MAX),
		.has_body = has_body,
		.ended = !has_body,
		.is_whole = true,
	};
}

void upload_fini(struct upload *u)
{
	buf_fini(&u->kept);
	http_msg_fini(&u->trailers);
}

void upload_commit(struct upload *u)
{
	u->is_whole = false;
	buf_fini(&u->kept);
}

void upload_attach(struct upload *u, struct http_stream *to)
{
	REQUIRE(u->is_whole);
	u->to = to;
	if (!u->has_body)
		return;
	pause_source(u, buf_len(&u->kept) > 0 &&
				!to->ops->send_body(to, buf_slice(&u->kept)));
	if (u->ended)
		to->ops->send_end(to, &u->trailers);
	if (buf_len(&u->kept) > UPLOAD_KEPT_MAX)
		upload_commit(u);
}

void upload_detach(struct upload *u)
{
	u->to = NULL;
}

void upload_reopen(struct upload *u)
{
	u->has_body = true;
	u->ended = false;
}

bool upload_write(struct upload *u, struct slice data)
{
	u->bytes += data.len;
	if (u->to != NULL && u->bytes > UPLOAD_KEPT_MAX)
		upload_commit(u);
	if (u->is_whole)
		buf_put(&u->kept, data);
	if (u->to == NULL || !u->to->ops->send_body(u->to, data))
		pause_source(u, true);
	return !u->kept.bad;
}

void upload_end(struct upload *u, struct http_msg *trailers)
{
	u->ended = true;
	u->trailers = *trailers;
	*trailers = (struct http_msg){0};
	if (u->to != NULL)
		u->to->ops->send_end(u->to, &u->trailers);
}

void upload_resume(struct upload *u)
{
	pause_source(u, false);
}
