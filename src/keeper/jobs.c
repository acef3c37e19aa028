#include "keeper/jobs.h"

#include <stdio.h>

#include "base/mem.h"

#define FORGOTTEN_MAX (512 * KIB)
#define OUTPUT_FLOOR (16 * KIB) /* that others' output cannot push out */

struct jobs {
	struct loop *loop;
	struct link *link;
	const char *user, *cwd;
	TAILQ_HEAD(, job) list; /* in the order of sessions, so pipes first */
	size_t command_bytes, output_bytes;
	bool held;
	/* Each a str8: sessions that must not be reserved, and run, again. */
	struct buf forgotten;
	/*
	 * The greatest that has left those. No lower id is believed to be new.
	 */
	char horizon[RESIDENT_SESSION_ID_MAX + 1];
};

static struct slice session_of(const struct job *j)
{
	return slice_str(j->record.session);
}

static bool is_past_horizon(const struct jobs *all, struct slice session)
{
	AUTO(freep) char *id = slice_dup(session);

	return strcmp(id, all->horizon) > 0;
}

static bool was_forgotten(const struct jobs *all, struct slice session)
{
	if (!is_past_horizon(all, session))
		return true;
	for (struct reader r = rd_new(buf_slice(&all->forgotten)); rd_more(&r);)
		if (slice_eq(rd_str8(&r), session))
			return true;
	return false;
}

static void note_forgotten(struct jobs *all, struct slice session)
{
	struct buf *names = &all->forgotten;

	while (buf_len(names) > FORGOTTEN_MAX / 2) {
		struct reader r = rd_new(buf_slice(names));
		struct slice oldest = rd_str8(&r);

		if (is_past_horizon(all, oldest))
			snprintf(all->horizon, sizeof(all->horizon), "%.*s",
				 SLICE_FMT(oldest));
		buf_consume(names, 1 + oldest.len);
	}
	buf_str8(names, session);
}

static void remove_job(struct jobs *all, struct job *j, const struct err *why)
{
	TAILQ_REMOVE(&all->list, j, entry);
	all->command_bytes -= j->size;
	job_free(j, why);
}

void jobs_drop(struct jobs *all, struct job *j)
{
	struct err why;

	if (session_of(j).len > 0)
		note_forgotten(all, session_of(j));
	err_fill(&why, ERR_NOT_FOUND, "the session has been dropped");
	remove_job(all, j, &why);
}

static void on_resized(void *owner, ssize_t change)
{
	struct jobs *all = owner;
	struct job *j;

	all->output_bytes += (size_t)change;
	if (change < 0)
		return;
	TAILQ_FOREACH(j, &all->list, entry) {
		if (all->output_bytes <= JOBS_OUTPUT_MAX)
			return;
		size_t excess = all->output_bytes - JOBS_OUTPUT_MAX;
		size_t size = j->output.size;

		job_trim(j, MAX(size - MIN(size, excess), OUTPUT_FLOOR));
	}
}

/* The record that ended first and has no reader, or NULL; and their number. */
static struct job *oldest_record(struct jobs *all, const struct job *spared,
				 size_t *count)
{
	struct job *j, *oldest = NULL;

	*count = 0;
	TAILQ_FOREACH(j, &all->list, entry) {
		if (!j->done || session_of(j).len == 0)
			continue;
		++*count;
		if (j != spared && !j->record.attached &&
		    (oldest == NULL ||
		     j->record.ended_ms < oldest->record.ended_ms))
			oldest = j;
	}
	return oldest;
}

/* Makes room for one more command of this size, as far as records are in it. */
static void forget_records(struct jobs *all, const struct job *spared,
			   size_t size)
{
	struct job *oldest;
	size_t count = 0;

	while ((oldest = oldest_record(all, spared, &count)) != NULL &&
	       (count > JOBS_RECORDS_MAX ||
		all->command_bytes + size > JOBS_COMMANDS_MAX))
		jobs_drop(all, oldest);
}

static void on_done(void *owner, struct job *j)
{
	forget_records(owner, j, 0);
}

static void on_expired(void *owner, struct job *j)
{
	jobs_drop(owner, j);
}

static const struct job_ops job_ops = {on_resized, on_done, on_expired};

static struct job *first_after(struct jobs *all, const char *session)
{
	struct job *j;

	TAILQ_FOREACH(j, &all->list, entry)
		if (strcmp(j->record.session, session) > 0)
			break;
	return j;
}

static void insert_job(struct jobs *all, struct job *j)
{
	struct job *next = first_after(all, j->record.session);

	if (next != NULL)
		TAILQ_INSERT_BEFORE(next, j, entry);
	else
		TAILQ_INSERT_TAIL(&all->list, j, entry);
	all->command_bytes += j->size;
	job_hold(j, all->held);
}

static int add_job(struct jobs *all, struct slice session, struct slice command,
		   struct job **out, struct err *e)
{
	forget_records(all, NULL, command.len);
	if (all->command_bytes + command.len > JOBS_COMMANDS_MAX)
		return err_set(e, ERR_LIMIT,
			       "the sandbox's commands are over %zu bytes",
			       JOBS_COMMANDS_MAX);
	if (job_new(all->loop, session, command, &job_ops, all, out, e) < 0)
		return -1;
	insert_job(all, *out);
	return 0;
}

static size_t count_reserved(const struct jobs *all)
{
	const struct job *j;
	size_t n = 0;

	TAILQ_FOREACH(j, &all->list, entry)
		n += j->record.phase == PROCESS_RESERVED;
	return n;
}

static bool is_session_id(struct slice s)
{
	return s.len > 0 && s.len <= RESIDENT_SESSION_ID_MAX &&
	       !slice_has(s, '\0');
}

int jobs_reserve(struct jobs *all, struct slice session, struct slice command,
		 struct err *e)
{
	struct job *j = NULL;

	if (!is_session_id(session))
		return err_set(e, ERR_INVALID, "the session's id is malformed");
	if (jobs_find(all, session, e) != NULL || was_forgotten(all, session))
		return 0;
	if (count_reserved(all) == JOBS_RESERVED_MAX)
		return err_set(e, ERR_LIMIT,
			       "%d commands are waiting to be attached",
			       JOBS_RESERVED_MAX);
	return add_job(all, session, command, &j, e);
}

struct job *jobs_find(struct jobs *all, struct slice session, struct err *e)
{
	struct job *j;

	TAILQ_FOREACH(j, &all->list, entry)
		if (session.len > 0 && slice_eq(session_of(j), session))
			return j;
	err_fill(e, ERR_NOT_FOUND, "the sandbox has no such session");
	return NULL;
}

const struct job *jobs_after(struct jobs *all, const char *session)
{
	return first_after(all, session);
}

const struct job *jobs_next(const struct job *j)
{
	return TAILQ_NEXT(j, entry);
}

void jobs_set_watched(struct jobs *all, bool watched)
{
	struct job *j;

	TAILQ_FOREACH(j, &all->list, entry)
		job_set_watched(j, watched);
}

void jobs_hold(struct jobs *all, bool held)
{
	struct job *j;

	all->held = held;
	TAILQ_FOREACH(j, &all->list, entry)
		job_hold(j, held);
}

void jobs_save(struct jobs *all, struct buf *out)
{
	buf_str8(out, slice_str(all->horizon));
	buf_str32(out, buf_slice(&all->forgotten));
	for (const struct job *j = first_after(all, ""); j; j = jobs_next(j)) {
		buf_str8(out, session_of(j));
		job_save_command(j, out);
		job_save(j, out);
	}
}

static void restore_forgotten(struct jobs *all, struct reader *in)
{
	in->bad |=
		!slice_to_str(rd_str8(in), all->horizon, sizeof(all->horizon));
	struct reader names = rd_new(rd_str32(in));

	while (rd_more(&names) && !in->bad) {
		struct slice session = rd_str8(&names);

		in->bad |= !is_session_id(session);
		if (!in->bad)
			note_forgotten(all, session);
	}
}

int jobs_restore(struct jobs *all, struct slice state, enum job_fate fate,
		 struct err *e)
{
	struct reader in = rd_new(state);

	restore_forgotten(all, &in);
	while (rd_more(&in)) {
		struct slice session = rd_str8(&in), command = rd_str32(&in);
		struct job *j = jobs_find(all, session, e);

		if (j != NULL || !is_session_id(session) ||
		    job_new(all->loop, session, command, &job_ops, all, &j, e) <
			    0)
			return err_set(e, ERR_INVALID,
				       "a session is malformed");
		insert_job(all, j);
		job_restore(j, &in, all->link, fate);
		/* A clone has no business with more than its own processes. */
		if (fate == FATE_COPIED && j->process == NULL)
			jobs_drop(all, j);
	}
	if (!rd_done(&in))
		return err_set(e, ERR_INVALID, "its sessions are malformed");
	return 0;
}

int jobs_start(struct jobs *all, struct job *j, bool read_only, struct err *e)
{
	/* A service must work even where the default folder is missing. */
	const char *cwd = j->command.service ? NULL : all->cwd;

	if (j->record.phase != PROCESS_RESERVED)
		return 0;
	return job_start(j, all->link, all->user, cwd, read_only, e);
}

int jobs_pipe(struct jobs *all, struct slice command, struct job **out,
	      struct err *e)
{
	if (add_job(all, S(""), command, out, e) < 0)
		return -1;
	if (jobs_start(all, *out, false, e) == 0)
		return 0;
	jobs_drop(all, TAKE(*out));
	return -1;
}

struct jobs *jobs_new(struct loop *loop, struct link *link, const char *user,
		      const char *cwd)
{
	struct jobs *all = NEW(struct jobs);

	all->loop = loop;
	all->link = link;
	all->user = user;
	all->cwd = cwd;
	all->forgotten = buf_new(FORGOTTEN_MAX);
	TAILQ_INIT(&all->list);
	return all;
}

void jobs_free(struct jobs *all)
{
	struct err why;

	if (all == NULL)
		return;
	err_fill(&why, ERR_UNAVAILABLE, "the sandbox has ended");
	while (!TAILQ_EMPTY(&all->list))
		remove_job(all, TAILQ_FIRST(&all->list), &why);
	buf_fini(&all->forgotten);
	free(all);
}
