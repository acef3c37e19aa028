/* Requests about sessions, and their streams. */
#include <stdio.h>

#include "keeper/peer.h"

/* Sessions */

int peer_reserve(struct peer *p, struct frame *f, struct err *e)
{
	struct slice session = rd_str8(&f->body);

	return jobs_reserve(p->control->jobs, session, rd_rest(&f->body), e);
}

int peer_drop(struct peer *p, struct frame *f, struct err *e)
{
	struct job *j = jobs_find(p->control->jobs, rd_str8(&f->body), e);

	if (j == NULL)
		return -1;
	jobs_drop(p->control->jobs, j);
	return DONE;
}

int peer_kill(struct peer *p, struct frame *f, struct err *e)
{
	struct job *j = jobs_find(p->control->jobs, rd_str8(&f->body), e);

	return j != NULL ? job_signal(j, rd_u8(&f->body), e) : -1;
}

static void describe(struct peer *p, const struct job *j)
{
	AUTO(buf_fini) struct buf body = buf_new(j->size + PEER_RECORD_SIZE);
	struct resident_process record = j->record;

	if (p->listing.brief) {
		record.argv = record.env = NULL;
		record.user = record.cwd = record.tag = NULL;
	}
	resident_put_process(&body, &record);
	peer_send(p, CONTROL_PROCESS, &body);
}

void peer_continue_listing(struct peer *p)
{
	struct listing *l = &p->listing;

	for (const struct job *j = jobs_after(p->control->jobs, l->after);
	     j != NULL; j = jobs_next(j)) {
		if (channel_backlog(p->channel) > 0)
			return;
		if (!l->only_running || j->record.phase == PROCESS_RUNNING)
			describe(p, j);
		snprintf(l->after, sizeof(l->after), "%s", j->record.session);
	}
	peer_finish(p, NULL);
}

int peer_list(struct peer *p, struct frame *f, struct err *e)
{
	struct slice session = rd_str8(&f->body), after = rd_str8(&f->body);
	struct listing *l = &p->listing;

	snprintf(l->after, sizeof(l->after), "%.*s", SLICE_FMT(after));
	l->only_running = rd_u8(&f->body);
	l->brief = rd_u8(&f->body);
	if (frame_done(f, e) < 0)
		return -1;
	if (session.len == 0) {
		p->role = ROLE_LISTING;
		peer_continue_listing(p);
		return LATER;
	}
	const struct job *j = jobs_find(p->control->jobs, session, e);
	if (j == NULL)
		return -1;
	describe(p, j);
	return DONE;
}

/* Streams */

static void on_stream_end(struct job_reader *r, const struct err *e)
{
	peer_finish(CONTAINER_OF(r, struct peer, reader), e);
}

static int open_stream(struct peer *p, struct job *j, uint64_t after)
{
	p->role = ROLE_STREAM;
	p->reader = (struct job_reader){p->channel, .on_end = on_stream_end};
	job_attach(j, &p->reader, after);
	return LATER;
}

/* Requests may be read in another order than they were made. */
static void displace_earlier(const struct peer *p, struct job_reader *r)
{
	struct err why;

	if (r == NULL ||
	    CONTAINER_OF(r, struct peer, reader)->serial > p->serial)
		return;
	err_fill(&why, ERR_DENIED, "a later attachment has taken the session");
	job_detach(r);
	r->on_end(r, &why);
}

int peer_attach(struct peer *p, struct frame *f, struct err *e)
{
	struct job *j = jobs_find(p->control->jobs, rd_str8(&f->body), e);
	uint64_t after = rd_be64(&f->body);
	bool read_only = rd_u8(&f->body), never_start = rd_u8(&f->body);
	bool displace = rd_u8(&f->body);

	if (j == NULL || frame_done(f, e) < 0)
		return -1;
	if (displace)
		displace_earlier(p, j->reader);
	if (j->record.attached)
		return err_set(e, ERR_DENIED,
			       "the session is attached already");
	if (never_start && j->record.phase == PROCESS_RESERVED)
		return err_set(e, ERR_NOT_FOUND, "the command has not started");
	if (jobs_start(p->control->jobs, j, read_only, e) < 0)
		return -1;
	return open_stream(p, j, after);
}

int peer_pipe(struct peer *p, struct frame *f, struct err *e)
{
	struct job *j = NULL;

	if (jobs_pipe(p->control->jobs, rd_rest(&f->body), &j, e) < 0)
		return -1;
	return open_stream(p, j, 0);
}

int peer_input(struct peer *p, struct frame *f, struct err *e)
{
	return job_input(p->reader.job, rd_rest(&f->body), e) < 0 ? -1 : LATER;
}

int peer_input_end(struct peer *p, UNUSED struct frame *f, UNUSED struct err *e)
{
	job_input_end(p->reader.job);
	return LATER;
}

int peer_resize(struct peer *p, struct frame *f, struct err *e)
{
	uint16_t cols = rd_be16(&f->body), rows = rd_be16(&f->body);

	if (frame_done(f, e) < 0)
		return -1;
	job_resize(p->reader.job, cols, rows);
	return LATER;
}

/* One that comes just after the exit must not cost the reader its output. */
int peer_signal(struct peer *p, struct frame *f, struct err *e)
{
	UNUSED int refused = job_signal(p->reader.job, rd_u8(&f->body), e);

	return LATER;
}

int peer_leave(struct peer *p, UNUSED struct frame *f, UNUSED struct err *e)
{
	p->reader.leaving = true;
	return LATER;
}

void control_fix_sessions(struct control *c, bool fixed)
{
	struct peer *p;

	c->sessions_fixed = fixed;
	TAILQ_FOREACH(p, &c->peers, entry)
		if (p->role == ROLE_STREAM)
			channel_pause(p->channel, fixed);
}
