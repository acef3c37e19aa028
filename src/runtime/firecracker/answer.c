#include "runtime/firecracker/answer.h"

#include "base/text.h"

#define COMPLAINT_MAX 400

static int malformed(struct err *e)
{
	return err_set(e, ERR_INVALID, "its answer is malformed");
}

/* The body is {"fault_message":"..."}, and is shown whole if it is not. */
static int complain(struct slice status, struct slice body, struct err *e)
{
	const struct slice before = S("{\"fault_message\":\""),
			   after = S("\"}");
	AUTO(buf_fini) struct buf text = buf_new(4 * ANSWER_MAX);

	if (slice_starts(body, before) &&
	    slice_ends(slice_skip(body, before.len), after))
		body = slice_skip(slice_head(body, body.len - after.len),
				  before.len);
	text_printable(&text,
		       slice_head(body.len > 0 ? body : status, COMPLAINT_MAX));
	return err_set(e, ERR_FAILED, "%.*s", SLICE_FMT(buf_slice(&text)));
}

static int parse(struct slice in, struct slice success, struct slice *body,
		 struct err *e)
{
	uint64_t length = 0;

	if (!slice_holds(in, S("\r\n\r\n")))
		return 0;

	struct slice status = slice_trim(slice_cut(&in, '\n'));
	if (!slice_eq(slice_cut(&status, ' '), S("HTTP/1.1")))
		return malformed(e);
	for (struct slice field;
	     (field = slice_trim(slice_cut(&in, '\n'))).len;)
		if (slice_eq_nocase(slice_cut(&field, ':'),
				    S("content-length")) &&
		    !slice_to_u64(slice_trim(field), ANSWER_MAX, &length))
			return malformed(e);
	if (in.len != length)
		return in.len < length ? 0 : malformed(e);

	struct slice reason = status;
	*body = in;
	if (slice_eq(slice_cut(&reason, ' '), success))
		return 1;
	return complain(status, in, e);
}

int firecracker_answer(struct slice in, struct err *e)
{
	return parse(in, S("204"), &(struct slice){0}, e);
}

int firecracker_answer_body(struct slice in, struct slice *body, struct err *e)
{
	return parse(in, S("200"), body, e);
}
