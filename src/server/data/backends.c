/* What an attachment reaches in its sandbox: a command, a watch or a port. */
#include "server/data/attachment.h"
#include "server/data/keeper.h"
#include "server/data/processes.h"

#define STREAM_ERROR "backend_stream_error"

/*
 * An event's id is its output's seq, above a mark of the session that tells
 * another's id from our own. It has at most 15 digits.
 */
#define SEQ_BITS 35
#define MARKS 29000

static uint64_t id_base(const struct attachment *a)
{
	uint64_t mark = 0;

	for (const char *p = a->row->id; *p != '\0'; p++)
		mark = (mark * 257 + (uint8_t)*p) % MARKS;
	return (mark + 1) << SEQ_BITS;
}

static uint64_t seq_of_cursor(const struct attachment *a)
{
	uint64_t seq = a->cursor - id_base(a);

	if (!a->has_cursor)
		return 0;
	return seq >> SEQ_BITS == 0 ? seq : UINT64_MAX;
}

static void emit_resync(struct attachment *a, uint64_t id, const char *reason)
{
	attachment_emit(a, "resync_required", id,
			json_pack("{ss}", "reason", reason));
}

static void on_input_drain(void *owner)
{
	attachment_input_drained(owner);
}

/* A suspend is no error: the client may attach again, and carry on. */
static bool closes_for_suspend(struct attachment *a)
{
	if (!a->attached ||
	    !sandboxes_is_asleep(a->call->server, a->row->sandbox_id))
		return false;
	attachment_emit(a, "backend_reconnecting", 0,
			json_pack("{ss si}", "reason", "sandbox_suspended",
				  "route_generation", 1));
	attachment_close(a, "backend_reconnecting");
	return true;
}

/* Commands */

static void on_attached(void *owner)
{
	struct attachment *a = owner;

	a->input_ended = !resident_takes_input(a->command);
	attachment_accept(a);
}

static void on_kept(void *owner, uint64_t total)
{
	attachment_input_kept(owner, total);
}

static void on_started(void *owner, uint32_t pid)
{
	struct attachment *a = owner;
	char id[ID_SIZE];

	attachment_emit(a, "process_started", 0,
			json_pack("{ss so}", "process_id",
				  session_process_id(a->row, id), "pid",
				  json_count(pid)));
}

static void on_resync(void *owner, enum resident_resync why, uint64_t after)
{
	emit_resync(owner, id_base(owner) + after,
		    why == RESYNC_OUT_OF_WINDOW ? "cursor_out_of_window"
						: "cursor_replay_unavailable");
}

static void on_output(void *owner, enum guest_stream stream, uint64_t seq,
		      struct slice data)
{
	attachment_emit_output(owner,
			       stream == STREAM_STDERR ? "stderr" : "stdout",
			       id_base(owner) + seq, seq, data);
}

static void on_exited(void *owner, const struct resident_exit *exit)
{
	struct attachment *a = owner;
	char id[ID_SIZE];

	attachment_emit(a, "process_exited", 0,
			json_pack("{ss si ss}", "process_id",
				  session_process_id(a->row, id), "exit_code",
				  exit->status, "status",
				  process_exit_name(exit)));
}

static void on_command_done(void *owner, const struct err *e)
{
	struct attachment *a = owner;

	if (e == NULL) {
		attachment_close(a, "backend_closed");
		return;
	}
	if (e->code == ERR_UNAVAILABLE && closes_for_suspend(a))
		return;
	keeper_refuse(a->call, e);
	attachment_fail(a, STREAM_ERROR);
}

static void command_start(struct attachment *a)
{
	static const struct resident_stream_ops ops = {
		on_attached, on_started,      on_resync,      on_output,
		on_exited,   on_command_done, on_input_drain, on_kept};
	struct resident keeper =
		sandboxes_keeper(a->call->server, a->row->sandbox_id);
	char id[ID_SIZE];
	struct resident_attach how = {
		.session = session_process_id(a->row, id),
		.after = seq_of_cursor(a),
		.read_only = !a->websocket,
		/* The keeper may have yet to see that the last one has gone. */
		.displace = true,
	};

	a->command = resident_attach(&keeper, &how, &ops, a);
}

static bool command_write(struct attachment *a, struct slice data)
{
	return resident_write(a->command, data);
}

static void command_write_end(struct attachment *a)
{
	resident_write_end(a->command);
	a->input_ended = !resident_takes_input(a->command);
}

static void command_resize(struct attachment *a, uint16_t cols, uint16_t rows)
{
	resident_resize(a->command, cols, rows);
}

static void command_signal(struct attachment *a, int signo)
{
	resident_signal(a->command, signo);
}

const struct backend command_backend = {command_start,	   command_write,
					command_write_end, command_resize,
					command_signal,	   .keeps_input = true};

/* Watches, which last only as long as their attachment */

static void on_service_end(void *owner, const struct service_failure *f)
{
	struct attachment *a = owner;

	if (closes_for_suspend(a))
		return;
	if (f == NULL && a->attached) {
		attachment_close(a, "backend_closed");
		return;
	}
	if (f == NULL)
		call_refuse(a->call, API_UPSTREAM,
			    "the sandbox's answer is malformed");
	else
		service_refuse(a->call, f);
	attachment_fail(a, STREAM_ERROR);
}

static void start_service(struct attachment *a, const char *const *argv,
			  const struct service_ops *ops)
{
	a->service = service_start(a->call->server, a->row->sandbox_id,
				   a->row->user, argv, ops, a);
}

static int on_watch_record(void *owner, struct record *r)
{
	struct attachment *a = owner;

	if (r->type == RECORD_READY) {
		attachment_accept(a);
		if (a->row->attachments > 1 || a->has_cursor)
			emit_resync(a,
				    id_base(a) + (uint64_t)a->row->attachments,
				    "file_watch_restarted");
		return 0;
	}

	const char *kind = service_change_name(rd_u8(&r->body));
	struct slice path = rd_rest(&r->body);
	if (r->type != RECORD_EVENT || !a->attached || path.len > PATH_MAX)
		return -1;
	attachment_emit(a, "file_event", 0,
			json_pack("{sI so ss}", "seq", (json_int_t)++a->seq,
				  "path", json_bytes(path), "kind", kind));
	return 0;
}

static void watch_start(struct attachment *a)
{
	static const struct service_ops ops = {on_watch_record, on_service_end};

	start_service(a,
		      (const char *[]){"watch", a->row->path,
				       a->row->recursive ? "1" : "0", NULL},
		      &ops);
}

const struct backend watch_backend = {watch_start};

/* Ports: each attachment is one TCP connection */

static int on_port_record(void *owner, struct record *r)
{
	struct attachment *a = owner;

	if (r->type == RECORD_READY)
		attachment_accept(a);
	else if (r->type != RECORD_DATA || !a->attached)
		return -1;
	else if (r->body.rest.len == 0)
		attachment_close(a, "backend_closed");
	else
		attachment_emit_output(a, "stdout", 0, ++a->seq, r->body.rest);
	return 0;
}

static void port_start(struct attachment *a)
{
	static const struct service_ops ops = {on_port_record, on_service_end,
					       on_input_drain};

	start_service(a,
		      (const char *[]){
			      "connect",
			      service_number(a->call, (uint64_t)a->row->port),
			      NULL},
		      &ops);
}

static bool port_write(struct attachment *a, struct slice data)
{
	return service_send_data(a->service, data);
}

static void port_write_end(struct attachment *a)
{
	service_send(a->service, RECORD_DONE, S(""));
	a->input_ended = true;
}

const struct backend port_backend = {port_start, port_write, port_write_end};
