/* A link's part of keeper/record.h. */
#include "keeper/link_state.h"

static void save_output(const struct link_output *o, struct buf *out)
{
	buf_u8(out, o->exists);
	buf_u8(out, o->closed);
	buf_u8(out, o->close_held);
	buf_be64(out, o->received);
	buf_be64(out, o->taken);
	buf_be64(out, o->granted);
}

static void restore_output(struct link_output *o, struct reader *in)
{
	o->exists = rd_u8(in);
	o->closed = rd_u8(in);
	o->close_held = rd_u8(in);
	o->received = rd_be64(in);
	o->taken = rd_be64(in);
	o->granted = rd_be64(in);
	in->bad |= o->taken > o->received || o->received > o->granted ||
		   o->granted - o->taken > GUEST_WINDOW ||
		   o->granted > INT64_MAX;
}

static void save_process(const struct link_process *p, struct buf *out)
{
	buf_u8(out, p->service);
	buf_u8(out, p->started);
	buf_u8(out, p->exited);
	buf_be64(out, p->input_sent);
	buf_be64(out, p->input_taken);
	for (unsigned i = 0; i < STREAM_COUNT; i++)
		save_output(&p->output[i], out);
	buf_str32(out, buf_slice(&p->command));
	buf_u8(out, p->input_end_held);
	buf_u8(out, p->resized);
	guest_put_size(out, &p->size);
	buf_str8(out, slice_of(p->signals, p->nsignals));
}

static void restore_process(struct link_process *p, struct reader *in)
{
	p->service = rd_u8(in);
	p->started = rd_u8(in);
	p->exited = rd_u8(in);
	p->input_sent = rd_be64(in);
	p->input_taken = rd_be64(in);
	for (unsigned i = 0; i < STREAM_COUNT; i++)
		restore_output(&p->output[i], in);
	buf_put(&p->command, rd_str32(in));
	p->input_end_held = rd_u8(in);
	p->resized = rd_u8(in);
	p->size = guest_get_size(in);
	in->bad |= p->command.bad || p->input_taken > p->input_sent ||
		   p->input_sent - p->input_taken > GUEST_WINDOW ||
		   p->input_sent > INT64_MAX;
	for (struct reader held = rd_new(rd_str8(in)); rd_more(&held);) {
		uint8_t signo = rd_u8(&held);

		if (signo > 0 && signo < NSIG)
			link_signal(p, signo);
		else
			in->bad = true;
	}
}

void link_save(const struct link *l, struct buf *out)
{
	const struct link_process *p;

	REQUIRE(l->quiet);
	buf_be32(out, l->last_id);
	TAILQ_FOREACH_REVERSE(p, &l->processes, link_processes, entry)
	{
		buf_be32(out, p->id);
		save_process(p, out);
	}
}

uint32_t link_process_id(const struct link_process *p)
{
	return p->id;
}

/* The guest may still ask an earlier keeper's question. It has its answer. */
static void on_trust_wanted(UNUSED void *arg)
{
}

int link_restore(struct loop *loop, int fd, struct slice state,
		 const struct link_ops *ops, void *owner, struct link **out,
		 struct err *e)
{
	struct link *l = *out = link_open(loop, fd, ops, owner);
	struct reader in = rd_new(state);

	l->holding = l->quiet = true;
	l->on_trust_wanted = on_trust_wanted;
	l->last_id = rd_be32(&in);
	while (rd_more(&in) && l->nprocesses < GUEST_PROCESSES_MAX) {
		uint32_t id = rd_be32(&in);

		in.bad |= link_process_find(l, id) != NULL;
		restore_process(link_process_add(l, id), &in);
	}
	if (!rd_done(&in))
		return err_set(e, ERR_INVALID, "its processes are malformed");
	return 0;
}

struct link_process *link_claim(struct link *l, uint32_t id, bool exited,
				const struct link_process_ops *ops, void *owner)
{
	struct link_process *p = link_process_find(l, id);

	if (p == NULL || p->ops != NULL || p->exited != exited)
		return NULL;
	p->ops = ops;
	p->owner = owner;
	return p;
}

void link_kill_unclaimed(struct link *l)
{
	for (struct link_process *p = TAILQ_FIRST(&l->processes), *next;
	     p != NULL; p = next) {
		next = TAILQ_NEXT(p, entry);
		if (p->ops == NULL)
			link_process_free(p);
	}
}
