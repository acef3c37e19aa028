#include "wire/resident.h"

#include <stdio.h>

/* The text is cut to fit, and ends at any NUL. */
static void copy_text(struct slice text, char *out, size_t size)
{
	text = slice_head(text, size - 1);
	snprintf(out, size, "%.*s", SLICE_FMT(text));
}

static const char *get_string(struct reader *r, struct arena *a)
{
	struct slice s = rd_str32(r);

	if (slice_has(s, '\0'))
		r->bad = true;
	return arena_str(a, s);
}

static uint8_t get_enum(struct reader *r, uint8_t last)
{
	uint8_t value = rd_u8(r);

	if (value <= last)
		return value;
	r->bad = true;
	return 0;
}

/* The text comes first, and alone from a keeper that has no codes. */
void resident_put_error(struct buf *out, const struct err *e)
{
	buf_str(out, e->text);
	buf_u8(out, '\0');
	buf_u8(out, (uint8_t)e->code);
}

void resident_get_error(struct reader *r, struct err *out)
{
	copy_text(slice_cut(&r->rest, '\0'), out->text, sizeof(out->text));
	uint8_t code = rd_more(r) ? rd_u8(r) : ERR_FAILED;

	out->code = code <= ERR_UNAVAILABLE ? code : ERR_FAILED;
	out->sys = 0;
}

void resident_put_status(struct buf *out, const struct resident_status *s)
{
	buf_be32(out, s->version);
	buf_u8(out, (uint8_t)s->state);
	buf_u8(out, s->timed_out);
	buf_u8(out, s->out_of_memory);
	buf_u8(out, s->one_id);
	buf_be32(out, s->incarnation);
	buf_u8(out, s->frozen);
	buf_u8(out, s->saves_memory);
	buf_u8(out, s->resumed);
	buf_u8(out, s->prepared);
	buf_u8(out, s->planned);
	buf_u8(out, s->gives_back);
	buf_str8(out, slice_str(s->snapshot));
	buf_str16(out, slice_str(s->runtime));
	buf_str16(out, slice_str(s->digest));
	buf_str16(out, slice_str(s->caveats));
	resident_put_error(out, &s->cause);
}

void resident_get_status(struct reader *r, struct resident_status *out)
{
	out->version = rd_be32(r);
	out->state = get_enum(r, RESIDENT_FAILED);
	out->timed_out = rd_u8(r);
	out->out_of_memory = rd_u8(r);
	out->one_id = rd_u8(r);
	out->incarnation = rd_be32(r);
	out->frozen = rd_u8(r);
	out->saves_memory = rd_u8(r);
	out->resumed = rd_u8(r);
	out->prepared = rd_u8(r);
	out->planned = rd_u8(r);
	out->gives_back = rd_u8(r);
	out->rebooted = false; /* no keeper lives to say so */
	copy_text(rd_str8(r), out->snapshot, sizeof(out->snapshot));
	copy_text(rd_str16(r), out->runtime, sizeof(out->runtime));
	copy_text(rd_str16(r), out->digest, sizeof(out->digest));
	copy_text(rd_str16(r), out->caveats, sizeof(out->caveats));
	resident_get_error(r, &out->cause);
}

void resident_put_saved(struct buf *out, const struct resident_saved *s)
{
	buf_u8(out, s->full);
	buf_be64(out, s->size_bytes);
	buf_be64(out, s->stored_bytes);
	buf_be64(out, s->pause_ms);
}

void resident_get_saved(struct reader *r, struct resident_saved *out)
{
	out->full = rd_u8(r);
	out->size_bytes = rd_be64(r);
	out->stored_bytes = rd_be64(r);
	out->pause_ms = rd_be64(r);
}

void resident_put_command(struct buf *out, const struct resident_command *c)
{
	guest_put_list(out, c->argv);
	guest_put_list(out, c->env);
	buf_str32(out, slice_str(c->user));
	buf_str32(out, slice_str(c->cwd));
	buf_str32(out, slice_str(c->tag));
	buf_be64(out, c->timeout_ms);
	buf_str32(out, c->input);
	buf_u8(out, c->more_input);
	buf_u8(out, c->service);
	buf_u8(out, c->terminal);
	buf_be16(out, c->cols);
	buf_be16(out, c->rows);
}

void resident_get_command(struct reader *r, struct arena *a,
			  struct resident_command *out)
{
	out->argv = guest_get_list(r, a);
	out->env = guest_get_list(r, a);
	out->user = get_string(r, a);
	out->cwd = get_string(r, a);
	out->tag = get_string(r, a);
	out->timeout_ms = rd_be64(r);
	out->input = rd_str32(r);
	out->more_input = rd_u8(r);
	out->service = rd_u8(r);
	out->terminal = rd_u8(r);
	out->cols = rd_be16(r);
	out->rows = rd_be16(r);
	if (out->argv[0] == NULL)
		r->bad = true;
}

void resident_put_exit(struct buf *out, const struct resident_exit *x)
{
	buf_u8(out, (uint8_t)x->end);
	buf_u8(out, (uint8_t)x->status);
	buf_u8(out, (uint8_t)x->signal);
	buf_u8(out, x->timed_out);
	buf_str16(out, slice_str(x->cause));
}

void resident_get_exit(struct reader *r, struct resident_exit *out)
{
	out->end = get_enum(r, END_NOT_STARTED);
	out->status = rd_u8(r);
	out->signal = rd_u8(r);
	out->timed_out = rd_u8(r);
	copy_text(rd_str16(r), out->cause, sizeof(out->cause));
}

void resident_put_process(struct buf *out, const struct resident_process *p)
{
	buf_str32(out, slice_str(p->session));
	buf_u8(out, (uint8_t)p->phase);
	guest_put_list(out, p->argv);
	guest_put_list(out, p->env);
	buf_str32(out, slice_str(p->user));
	buf_str32(out, slice_str(p->cwd));
	buf_str32(out, slice_str(p->tag));
	buf_u8(out, p->terminal);
	buf_u8(out, p->attached);
	buf_be32(out, p->attachments);
	buf_be32(out, p->pid);
	buf_be64(out, p->reserved_ms);
	buf_be64(out, p->started_ms);
	buf_be64(out, p->ended_ms);
	resident_put_exit(out, &p->exit);
}

void resident_get_process(struct reader *r, struct arena *a,
			  struct resident_process *out)
{
	out->session = get_string(r, a);
	out->phase = get_enum(r, PROCESS_EXITED);
	out->argv = guest_get_list(r, a);
	out->env = guest_get_list(r, a);
	out->user = get_string(r, a);
	out->cwd = get_string(r, a);
	out->tag = get_string(r, a);
	out->terminal = rd_u8(r);
	out->attached = rd_u8(r);
	out->attachments = rd_be32(r);
	out->pid = rd_be32(r);
	out->reserved_ms = rd_be64(r);
	out->started_ms = rd_be64(r);
	out->ended_ms = rd_be64(r);
	resident_get_exit(r, &out->exit);
}

#define STAT(name) offsetof(struct resident_stats, name)

/* In the order that they are sent. */
static const size_t stat_offsets[] = {
	STAT(millicpus_max),	STAT(memory_max),	STAT(pids_max),
	STAT(memory_current),	STAT(pids_current),	STAT(cpu_usage_usec),
	STAT(network_tx_bytes), STAT(network_rx_bytes), STAT(tcp_active),
	STAT(tcp_total),	STAT(tcp_denied),	STAT(bytes_forwarded),
};

void resident_put_stats(struct buf *out, const struct resident_stats *s)
{
	for (size_t i = 0; i < ARRAY_LEN(stat_offsets); i++) {
		uint64_t n = 0;

		memcpy(&n, (const char *)s + stat_offsets[i], sizeof(n));
		buf_be64(out, n);
	}
}

void resident_get_stats(struct reader *r, struct resident_stats *out)
{
	for (size_t i = 0; i < ARRAY_LEN(stat_offsets); i++) {
		uint64_t n = rd_be64(r);

		memcpy((char *)out + stat_offsets[i], &n, sizeof(n));
	}
}
