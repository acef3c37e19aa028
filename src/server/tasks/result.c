#include "server/tasks/result.h"

#include "base/text.h"
#include "server/tasks/splice.h"
#include "wire/action_json.h"

void task_result_init(struct task_result *r)
{
	*r = (struct task_result){
		.out.bytes = buf_new(TASK_PRINTED_MAX),
		.err.bytes = buf_new(TASK_PRINTED_MAX),
	};
}

void task_result_fini(struct task_result *r)
{
	buf_fini(&r->out.bytes);
	buf_fini(&r->err.bytes);
	buf_fini(&r->output.bytes);
}

void task_result_print(struct task_result *r, enum guest_stream stream,
		       struct slice data)
{
	struct printed *p = stream == STREAM_STDOUT ? &r->out : &r->err;
	struct slice kept = slice_head(data, p->bytes.cap - buf_len(&p->bytes));

	buf_put(&p->bytes, kept);
	p->truncated |= kept.len < data.len;
}

static bool is_lost(struct task_result *r, const struct language *language)
{
	const struct task_output *o = &r->output;

	if (r->loss.text[0] != '\0')
		return true;
	if (o->bytes.bad)
		return err_set(&r->loss, ERR_LIMIT, "it is over %zu bytes",
			       o->bytes.cap);
	return o->found && language->outputs_json &&
	       action_json_check(buf_slice(&o->bytes), &r->loss) < 0;
}

static void set(json_t *object, const char *key, json_t *value)
{
	REQUIRE(json_object_set_new(object, key, value) == 0);
}

void task_result_write(struct task_result *r, const struct language *language,
		       json_t *object, struct buf *out)
{
	struct slice given = buf_slice(&r->output.bytes);
	bool lost = is_lost(r, language);

	/* Nobody should take the null for the task's own. */
	if (lost) {
		err_prefix(&r->loss, "the output was lost");
		set(object, "error", json_text(r->loss.text));
	} else if (r->out_of_memory && r->exit_code != 0) {
		set(object, "error",
		    json_string(
			    "a process was killed at the memory limit; ask for more in resources.memory_mib"));
	}
	set(object, "exit_code",
	    json_integer(lost && r->exit_code == 0 ? 1 : r->exit_code));
	set(object, "timed_out", json_boolean(r->timed_out));
	set(object, "truncated",
	    json_boolean(r->out.truncated || r->err.truncated ||
			 r->output.bytes.bad));
	set(object, "stdout", json_bytes(buf_slice(&r->out.bytes)));
	set(object, "stderr", json_bytes(buf_slice(&r->err.bytes)));
	splice_open(out, object, "output");
	if (lost)
		buf_str(out, "null");
	else if (!r->output.found)
		text_json(out, buf_slice(&r->out.bytes));
	else if (language->outputs_json)
		splice_value(out, given);
	else
		text_json(out, given);
	buf_str(out, "}");
}
