#include "keeper/job_record.h"

void job_save_command(const struct job *j, struct buf *out)
{
	AUTO(buf_fini) struct buf bytes = buf_new(j->size + buf_len(&j->input));
	struct resident_command command = j->command;

	command.input = buf_slice(&j->input);
	resident_put_command(&bytes, &command);
	buf_str32(out, buf_slice(&bytes));
	out->bad |= bytes.bad;
}

static void save_history(const struct resident_process *p, struct buf *out)
{
	buf_u8(out, (uint8_t)p->phase);
	buf_be32(out, p->attachments);
	buf_be32(out, p->pid);
	buf_be64(out, p->reserved_ms);
	buf_be64(out, p->started_ms);
	buf_be64(out, p->ended_ms);
	resident_put_exit(out, &p->exit);
}

static void restore_history(struct resident_process *p, struct reader *in)
{
	uint8_t phase = rd_u8(in);

	in->bad |= phase > PROCESS_EXITED;
	p->phase = MIN(phase, PROCESS_EXITED);
	p->attachments = rd_be32(in);
	p->pid = rd_be32(in);
	p->reserved_ms = rd_be64(in);
	p->started_ms = rd_be64(in);
	p->ended_ms = rd_be64(in);
	resident_get_exit(in, &p->exit);
}

static void restore_countdown(struct countdown *c, struct reader *in)
{
	uint64_t left_ms = rd_be64(in);

	countdown_stop(c);
	if (left_ms > 0)
		countdown_start(c, left_ms);
}

static bool expects_reader(const struct job *j)
{
	return j->reader != NULL ? !j->reader->leaving
				 : countdown_left_ms(&j->awaiting) > 0;
}

void job_save(const struct job *j, struct buf *out)
{
	save_history(&j->record, out);
	buf_u8(out, j->done);
	buf_u8(out, j->started);
	buf_u8(out, j->timed_out);
	buf_u8(out, j->stale);
	buf_u8(out, j->input_ends);
	buf_u8(out, j->input_closed);
	buf_be64(out, countdown_left_ms(&j->due));
	buf_be64(out, countdown_left_ms(&j->kill_grace));
	retained_save(&j->output, out);
	buf_be32(out, j->process != NULL ? link_process_id(j->process) : 0);
	buf_u8(out, expects_reader(j));
}

void job_restore(struct job *j, struct reader *in, struct link *link,
		 enum job_fate fate)
{
	restore_history(&j->record, in);
	j->done = rd_u8(in);
	j->started = rd_u8(in);
	j->timed_out = rd_u8(in);
	j->stale = rd_u8(in);
	j->input_ends = rd_u8(in);
	j->input_closed = rd_u8(in);
	restore_countdown(&j->due, in);
	restore_countdown(&j->kill_grace, in);
	retained_restore(&j->output, in);
	j->ops->on_resized(j->owner, (ssize_t)j->output.size);

	enum resident_phase phase = j->record.phase;
	uint32_t process = rd_be32(in);
	bool awaited = rd_u8(in) && fate == FATE_WOKEN;

	in->bad |= j->done && phase != PROCESS_EXITED;
	in->bad |= countdown_left_ms(&j->kill_grace) > 0 &&
		   phase != PROCESS_RUNNING;
	if (in->bad || phase == PROCESS_RESERVED)
		return;
	if (j->done)
		job_set_watched(j, true);
	else if (fate == FATE_LOST)
		job_lose(j);
	else if (!job_rejoin(j, link, process, awaited))
		in->bad = true;
}
