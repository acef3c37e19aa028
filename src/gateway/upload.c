#include "gateway/upload.h"

#include "base/mem.h"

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
	aws_chunks_free(TAKE(u->chunks));
	free(TAKE(u->flaw));
	http_msg_fini(&u->trailers);
}

void upload_commit(struct upload *u)
{
	u->is_whole = false;
	if (u->unsent.len == 0)
		buf_fini(&u->kept);
}

void upload_hold(struct upload *u, size_t max)
{
	u->holds = true;
	u->kept.cap = MAX(u->kept.cap, max);
	pause_source(u, false);
}

void upload_recode(struct upload *u, struct aws_chunks *chunks)
{
	aws_chunks_free(u->chunks);
	u->chunks = chunks;
}

static void note_flaw(struct upload *u, const struct err *e)
{
	u->flaw = NEW(struct err);
	*u->flaw = *e;
}

/* False if the upstream has no room for more. */
static bool pass_on(struct upload *u, struct slice data)
{
	struct slice piece;
	struct err e;
	bool room = true;
	int more;

	if (u->chunks == NULL)
		return u->to->ops->send_body(u->to, data);
	if (u->flaw != NULL)
		return false;
	while ((more = aws_chunks_next(u->chunks, &data, &piece, &e)) > 0)
		room = u->to->ops->send_body(u->to, piece);
	if (more < 0)
		note_flaw(u, &e);
	return room;
}

static void pass_end(struct upload *u)
{
	struct err e;

	if (u->flaw != NULL)
		return;
	if (u->chunks != NULL && aws_chunks_end(u->chunks, &e) < 0)
		note_flaw(u, &e);
	else
		u->to->ops->send_end(u->to, &u->trailers);
}

/* A body that was held is more than a stream takes at once. */
static void pass_kept(struct upload *u)
{
	bool room = true;

	while (room && u->unsent.len > 0) {
		struct slice piece = slice_head(
			u->unsent, u->holds ? UPLOAD_KEPT_MAX : SIZE_MAX);

		u->unsent = slice_skip(u->unsent, piece.len);
		room = pass_on(u, piece);
	}
	pause_source(u, !room);
	if (u->ended && u->unsent.len == 0)
		pass_end(u);
	if (!u->is_whole || buf_len(&u->kept) > UPLOAD_KEPT_MAX)
		upload_commit(u);
}

void upload_attach(struct upload *u, struct http_stream *to)
{
	REQUIRE(u->is_whole);
	u->to = to;
	if (!u->has_body)
		return;
	u->unsent = buf_slice(&u->kept);
	pass_kept(u);
}

void upload_detach(struct upload *u)
{
	u->to = NULL;
	u->unsent = S("");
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
	if (u->to != NULL ? !pass_on(u, data) : !u->holds)
		pause_source(u, true);
	return !u->kept.bad;
}

void upload_end(struct upload *u, struct http_msg *trailers)
{
	u->ended = true;
	u->trailers = *trailers;
	*trailers = (struct http_msg){0};
	if (u->to != NULL)
		pass_end(u);
}

void upload_resume(struct upload *u)
{
	if (u->unsent.len > 0)
		pass_kept(u);
	else
		pause_source(u, false);
}
