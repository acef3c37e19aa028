/*
 * The messages of a WebSocket's client. A bad one gets an error, and no more.
 */
#include <signal.h>

#include "base/json_weight.h"
#include "base/reader.h"
#include "server/data/attachment.h"
#include "server/data/base64.h"

/* A message is a flat object, and is parsed on the loop. */
#define STRUCTURE_WEIGHT_MAX (8 * KIB)

static int refuse_kind(struct attachment *a, const char *type)
{
	return call_fail_field(a->call, API_INVALID, "type",
			       "a %s session takes no %s",
			       session_kind_names[a->row->kind], type);
}

static int check_input(struct attachment *a)
{
	if (a->backend->write == NULL)
		return refuse_kind(a, "input");
	if (a->input_ended)
		return call_fail(a->call, API_CONFLICT, "the input has ended");
	return 0;
}

static void write_input(struct attachment *a, struct slice data)
{
	a->written += data.len;
	if (!a->backend->write(a, data)) {
		a->input_full = true;
		attachment_update_flow(a);
	}
}

void attachment_input_drained(struct attachment *a)
{
	a->input_full = false;
	attachment_update_flow(a);
}

static int on_input(struct attachment *a, json_t *m)
{
	AUTO(buf_fini) struct buf data = buf_new(MESSAGE_MAX);
	struct slice text;

	if (check_input(a) < 0 ||
	    field_base64(a->call, FIELD("data_base64", true, .in = m), &text) <
		    0)
		return -1;
	base64_get(&data, text);
	write_input(a, buf_slice(&data));
	return 0;
}

static int on_resize(struct attachment *a, json_t *m)
{
	int64_t cols = 0, rows = 0;

	if (a->backend->resize == NULL)
		return refuse_kind(a, "resize");
	if (field_int(a->call, FIELD("cols", true, 1, UINT16_MAX, m), &cols) <
		    0 ||
	    field_int(a->call, FIELD("rows", true, 1, UINT16_MAX, m), &rows) <
		    0)
		return -1;
	a->backend->resize(a, (uint16_t)cols, (uint16_t)rows);
	return 0;
}

/* As "SIGINT" or "INT"; 0 if it is no name. */
static int signal_named(struct slice name)
{
	if (slice_starts_nocase(name, S("SIG")))
		name = slice_skip(name, strlen("SIG"));
	for (int signo = 1; name.len > 0 && signo < NSIG; signo++)
		if (slice_eq_nocase(name, slice_str(sigabbrev_np(signo))))
			return signo;
	return 0;
}

static int on_signal(struct attachment *a, json_t *m)
{
	int64_t signo = signal_named(json_slice(json_object_get(m, "signal")));

	if (a->backend->signal == NULL)
		return refuse_kind(a, "signal");
	if (signo == 0 &&
	    field_int(a->call, FIELD("signal", true, 1, RESIDENT_SIGNAL_MAX, m),
		      &signo) < 0)
		return -1;
	a->backend->signal(a, (int)signo);
	return 0;
}

static int on_close_stdin(struct attachment *a, UNUSED json_t *m)
{
	if (a->backend->write_end == NULL)
		return refuse_kind(a, "close_stdin");
	if (a->input_ended)
		return 0;
	a->written++;
	a->backend->write_end(a);
	return 0;
}

static int on_close(struct attachment *a, UNUSED json_t *m)
{
	attachment_leave(a);
	return 0;
}

static const struct message_rule {
	const char *type;
	int (*obey)(struct attachment *a, json_t *m);
	const char *answer; /* an event that gives the message's seq back */
	bool is_input;
} rules[] = {
	{"attach"},
	{"input", on_input, "input_accepted", true},
	{"resize", on_resize},
	{"signal", on_signal, "control_accepted"},
	{"close_stdin", on_close_stdin, "control_accepted", true},
	{"heartbeat", NULL, "control_accepted"},
	{"close", on_close},
};

static void acknowledge(struct attachment *a, const struct message_rule *rule,
			uint64_t seq)
{
	attachment_emit(a, rule->answer, 0,
			json_pack("{sI}", "seq", (json_int_t)seq));
}

void attachment_input_kept(struct attachment *a, uint64_t total)
{
	a->kept = total;
	while (buf_len(&a->receipts) > 0) {
		struct reader r = rd_new(buf_slice(&a->receipts));
		uint64_t written = rd_be64(&r), seq = rd_be64(&r);
		uint8_t rule = rd_u8(&r);

		if (written > total)
			break;
		buf_consume(&a->receipts, buf_len(&a->receipts) - r.rest.len);
		acknowledge(a, &rules[rule], seq);
	}
	attachment_update_flow(a);
}

static void acknowledge_when_kept(struct attachment *a,
				  const struct message_rule *rule, uint64_t seq)
{
	buf_be64(&a->receipts, a->written);
	buf_be64(&a->receipts, seq);
	buf_u8(&a->receipts, (uint8_t)(rule - rules));
	REQUIRE(!a->receipts.bad);
	attachment_input_kept(a, a->kept);
}

static json_t *parse(const struct ws_message *m)
{
	if (json_weight(m->data) > m->data.len + STRUCTURE_WEIGHT_MAX)
		return NULL;
	return json_loadb((const char *)m->data.ptr, m->data.len,
			  JSON_REJECT_DUPLICATES, NULL);
}

static const struct message_rule *rule_of(const json_t *message)
{
	struct slice type = json_slice(json_object_get(message, "type"));

	for (size_t i = 0; i < ARRAY_LEN(rules); i++)
		if (slice_eq(type, slice_str(rules[i].type)))
			return &rules[i];
	return NULL;
}

static int obey_text(struct attachment *a, const struct ws_message *m)
{
	AUTO(json_freep) json_t *message = parse(m);
	const struct message_rule *rule = rule_of(message);
	int64_t seq = 0;

	if (rule == NULL)
		return call_fail_field(
			a->call, API_INVALID, "type",
			"a message is a JSON object of a few values, whose type is input, resize, signal, close_stdin, heartbeat or close");
	if (field_int(a->call, FIELD("seq", .in = message), &seq) < 0 ||
	    (rule->obey != NULL && rule->obey(a, message) < 0))
		return -1;
	if (rule->is_input && a->backend->keeps_input)
		acknowledge_when_kept(a, rule, (uint64_t)seq);
	else if (rule->answer != NULL)
		acknowledge(a, rule, (uint64_t)seq);
	return 0;
}

static int obey_binary(struct attachment *a, struct slice data)
{
	if (check_input(a) < 0)
		return -1;
	write_input(a, data);
	return 0;
}

void attachment_obey(struct attachment *a, const struct ws_message *m)
{
	if ((m->opcode == WS_TEXT ? obey_text(a, m) : obey_binary(a, m->data)) <
	    0)
		attachment_emit_error(a, NULL);
}

struct slice attachment_token_of(struct attachment *a,
				 const struct ws_message *m)
{
	AUTO(json_freep) json_t *message = parse(m);

	if (rule_of(message) != &rules[0])
		return S("");
	return arena_copy(&a->call->arena,
			  json_slice(json_object_get(message, "token")));
}
