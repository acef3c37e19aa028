#include "mcp/call.h"

#include <inttypes.h>

#include "base/json_scan.h"
#include "base/mem.h"
#include "base/text.h"
#include "mcp/rpc.h"

#define RESULT_MAX (RPC_LINE_MAX - KIB)
#define REMEDY "; call rollback to start it again"

static void on_ended(struct deferred *d)
{
	struct call *c = CONTAINER_OF(d, struct call, end);

	c->on_end(c);
}

static void end(struct call *c)
{
	REQUIRE(!c->result.bad);
	resident_call_free(TAKE(c->remote));
	timer_stop(&c->deadline);
	loop_defer(c->box->keeper.loop, &c->end, on_ended);
}

static void put_text(struct buf *out, struct slice text)
{
	buf_str(out, "{\"type\":\"text\",\"text\":");
	text_json(out, text);
	buf_str(out, "}");
}

/* False if the call has its answer already. */
static bool put_content(struct call *c, struct slice text, struct slice note)
{
	if (buf_len(&c->result) > 0)
		return false;
	buf_str(&c->result, "\"content\":[");
	put_text(&c->result, text);
	if (note.len > 0) {
		buf_str(&c->result, ",");
		put_text(&c->result, note);
	}
	buf_str(&c->result, "]");
	return true;
}

void call_answer(struct call *c, struct slice text, struct slice note)
{
	if (put_content(c, text, note))
		end(c);
}

void call_answer_object(struct call *c, struct slice object)
{
	if (!put_content(c, object, S("")))
		return;
	buf_str(&c->result, ",\"structuredContent\":");
	buf_put(&c->result, object);
	end(c);
}

void call_fail(struct call *c, const char *why)
{
	if (!put_content(c, slice_str(why), S("")))
		return;
	buf_str(&c->result, ",\"isError\":true");
	end(c);
}

void call_fail_remote(struct call *c, const struct err *e)
{
	AUTO(freep)
	char *why = xasprintf("%s%s", e->text,
			      e->code == ERR_UNAVAILABLE ? REMEDY : "");

	call_fail(c, why);
}

static void on_deadline(struct timer *t)
{
	call_fail(CONTAINER_OF(t, struct call, deadline),
		  "the sandbox does not answer" REMEDY);
}

struct call *call_new(const struct tool *tool, struct box *box, struct slice id,
		      struct slice arguments)
{
	struct call *c = NEW(struct call);

	*c = (struct call){
		.tool = tool, .box = box, .result = buf_new(RESULT_MAX)};
	c->id = arena_copy(&c->arena, id);
	c->arguments = arena_copy(&c->arena, arguments);
	timer_init(&c->deadline, box->keeper.loop, on_deadline);
	return c;
}

static int check_names(const struct call *c, struct err *e)
{
	const char *const *names = c->tool->arguments;
	struct slice rest = c->arguments, key, value;
	unsigned seen = 0;

	while (jscan_next(&rest, &key, &value)) {
		size_t i = 0;

		while (names[i] != NULL &&
		       !jscan_equals(key, slice_str(names[i])))
			i++;
		if (names[i] == NULL || (seen & 1U << i) != 0)
			return err_set(e, ERR_INVALID, "%s argument %.*s",
				       names[i] == NULL ? "unknown"
							: "repeated",
				       SLICE_FMT(slice_head(key, 80)));
		seen |= 1U << i;
	}
	return 0;
}

static int check_box(const struct call *c, struct err *e)
{
	if (c->box->watch != NULL || c->tool->starts_afresh)
		return 0;
	return err_set(e, ERR_UNAVAILABLE, "the sandbox has ended (%s)" REMEDY,
		       c->box->cause.text);
}

void call_start(struct call *c, void (*on_end)(struct call *c), void *owner)
{
	struct err e;

	c->on_end = on_end;
	c->owner = owner;
	if (check_names(c, &e) < 0 || check_box(c, &e) < 0 ||
	    c->tool->start(c, &e) < 0)
		call_fail(c, e.text);
}

void call_cancel(struct call *c)
{
	c->cancelled = true;
	if (!c->tool->is_seen_through)
		call_fail(c, "cancelled");
}

void call_free(struct call *c)
{
	if (c == NULL)
		return;
	resident_call_free(c->remote);
	timer_stop(&c->deadline);
	deferred_cancel(&c->end);
	record_reader_fini(&c->records);
	buf_fini(&c->result);
	arena_fini(&c->arena);
	free(c);
}

struct buf call_room(struct call *c, size_t size)
{
	return buf_over(arena_alloc(&c->arena, size, 1), size);
}

int call_require(const struct call *c, const char *name, struct err *e)
{
	if (jscan_get(c->arguments, name).len == 0)
		return err_set(e, ERR_INVALID, "%s is required", name);
	return 0;
}

int call_bytes(struct call *c, const char *name, struct slice *out,
	       struct err *e)
{
	struct slice value = jscan_get(c->arguments, name);

	if (value.len == 0)
		return 0;
	struct buf room = call_room(c, value.len);

	if (!jscan_string(&room, value))
		return err_set(e, ERR_INVALID, "%s must be a string", name);
	*out = buf_slice(&room);
	return 0;
}

int call_text(struct call *c, const char *name, size_t max, const char **out,
	      struct err *e)
{
	struct slice text = {0};

	if (call_bytes(c, name, &text, e) < 0)
		return -1;
	if (text.ptr == NULL)
		return 0;
	if (text.len == 0 || text.len > max || slice_has(text, '\0'))
		return err_set(e, ERR_INVALID,
			       "%s must have 1 to %zu bytes, and no NUL", name,
			       max);
	*out = arena_str(&c->arena, text);
	return 0;
}

int call_number(const struct call *c, const char *name, uint64_t min,
		uint64_t max, uint64_t *out, struct err *e)
{
	struct slice value = jscan_get(c->arguments, name);

	if (value.len > 0 && (!jscan_u64(value, max, out) || *out < min))
		return err_set(e, ERR_INVALID,
			       "%s must be a whole number from %" PRIu64
			       " to %" PRIu64,
			       name, min, max);
	return 0;
}

int call_flag(const struct call *c, const char *name, bool *out, struct err *e)
{
	struct slice value = jscan_get(c->arguments, name);

	if (value.len == 0)
		return 0;
	*out = slice_eq(value, S("true"));
	if (!*out && !slice_eq(value, S("false")))
		return err_set(e, ERR_INVALID, "%s must be true or false",
			       name);
	return 0;
}
