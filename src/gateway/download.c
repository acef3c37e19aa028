#include "gateway/download.h"

void download_fini(struct download *d)
{
	filter_free(TAKE(d->filter));
	http_msg_fini(&d->head);
	http_msg_fini(&d->trailers);
}

void download_hold_head(struct download *d, struct http_msg *head)
{
	d->head = *head;
	*head = (struct http_msg){0};
}

static void release_head(struct download *d)
{
	if (d->head.status == 0)
		return;
	d->to->ops->send_head(d->to, &d->head);
	http_msg_fini(&d->head);
}

static void set_blocked(struct download *d, bool blocked)
{
	if (d->blocked != blocked && d->from != NULL)
		d->from->ops->pause(d->from, blocked);
	d->blocked = blocked;
}

static void pass_on(struct download *d, struct slice data)
{
	d->bytes += data.len;
	if (!d->to->ops->send_body(d->to, data))
		set_blocked(d, true);
}

static int pump(struct download *d, struct err *e)
{
	struct slice data;
	int more = d->filter != NULL;

	while (more > 0 && !d->blocked)
		if ((more = filter_next(d->filter, &data, e)) > 0)
			pass_on(d, data);
	if (more < 0)
		return err_wrap(e, "the response cannot be scrubbed");
	if (more > 0) {
		filter_keep(d->filter);
	} else if (d->received && !d->sent) {
		d->sent = true;
		d->to->ops->send_end(d->to, &d->trailers);
	}
	return 0;
}

int download_write(struct download *d, struct slice data, struct err *e)
{
	release_head(d);
	if (d->filter != NULL)
		filter_feed(d->filter, data);
	else
		pass_on(d, data);
	return pump(d, e);
}

int download_end(struct download *d, struct http_msg *trailers, struct err *e)
{
	release_head(d);
	d->received = true;
	d->trailers = *trailers;
	*trailers = (struct http_msg){0};
	if (d->filter != NULL)
		filter_end(d->filter);
	return pump(d, e);
}

/* The source resumes only once the filter has nothing left over. */
int download_resume(struct download *d, struct err *e)
{
	if (!d->blocked)
		return 0;
	d->blocked = false;
	if (pump(d, e) < 0)
		return -1;
	if (!d->blocked && d->from != NULL)
		d->from->ops->pause(d->from, false);
	return 0;
}
