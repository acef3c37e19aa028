#include "gateway/push.h"

#include <stdio.h>

#include "base/mem.h"
#include "gateway/push_reader.h"

#define BAND_DATA 1
#define BAND_MAX (32 * KIB)
#define REPORT_MAX (8 * PUSH_COMMANDS_MAX)
#define REF_QUOTED_MAX 200

struct push {
	struct http_msg *head;
	struct upload *upload;
	struct push_reader reader;
	size_t fed; /* of what the upload keeps */
	bool waiting, answered;

	/* Settled here: it is answered once the rest has been thrown away. */
	bool settled;
	struct buf report;
	struct refusal why; /* its status is 0 unless it is refused */
	char rule[64];	    /* for why, as the policy may go first */
};

static bool is_gzip(const struct http_msg *head)
{
	struct slice coding = http_value(head, S("content-encoding"));

	return slice_eq(coding, S("gzip"));
}

/* Whether a server would find the same bytes in the body as we do. */
static bool has_known_coding(const struct http_msg *head)
{
	const struct slice name = S("content-encoding");
	const struct http_field *first = http_next(head, name, NULL);

	return first == NULL ||
	       (is_gzip(head) && http_next(head, name, first) == NULL);
}

struct push *push_new(struct http_msg *head, struct upload *upload)
{
	struct push *p = NEW(struct push);

	p->head = head;
	p->upload = upload;
	p->report = buf_new(REPORT_MAX);
	push_reader_init(&p->reader, is_gzip(head));
	upload->kept.cap += PUSH_COMMANDS_MAX;
	return p;
}

void push_free(struct push *p)
{
	if (p == NULL)
		return;
	push_reader_fini(&p->reader);
	buf_fini(&p->report);
	free(p);
}

bool push_is_waiting(const struct push *p)
{
	return p != NULL && p->waiting;
}

int push_review(const struct push *p, const struct policy *policy,
		const struct policy_request *req, struct refusal *why)
{
	struct push_update u;
	struct push_denial denial;

	if (p == NULL)
		return refusal_set(why, 403,
				   "pushes have since been limited here");
	for (size_t at = 0; push_reader_next(&p->reader, &at, &u);) {
		if (policy_allows_push(policy, req, &u, &denial))
			continue;
		refusal_fill(why, 403, "push to %.*s: %s",
			     SLICE_FMT(slice_head(u.ref, REF_QUOTED_MAX)),
			     denial.reason);
		why->rule = denial.rule;
		return -1;
	}
	return 0;
}

/* "Report Status" in gitprotocol-pack(5). No ref moves, so each is "ng". */
static void write_report(struct push *p, const struct policy *policy,
			 const struct policy_request *req)
{
	struct push_update u;
	struct push_denial denial;

	buf_str(&p->report, "000eunpack ok\n");
	for (size_t at = 0; push_reader_next(&p->reader, &at, &u);) {
		AUTO(freep)
		char *line = xasprintf(
			"ng %.*s denied by airlock: %s\n", SLICE_FMT(u.ref),
			policy_allows_push(policy, req, &u, &denial)
				? "another ref of this push is refused"
				: denial.reason);

		buf_printf(&p->report, "%04zx%s", strlen("0000") + strlen(line),
			   line);
	}
	buf_str(&p->report, "0000");
}

static void send_in_band(struct http_stream *guest, struct slice rest)
{
	for (; rest.len > 0; rest = slice_skip(rest, BAND_MAX)) {
		struct slice part = slice_head(rest, BAND_MAX);
		char frame[sizeof("ffffffffB")];

		snprintf(frame, sizeof(frame), "%04x%c",
			 (unsigned)(strlen("0000B") + part.len), BAND_DATA);
		guest->ops->send_body(guest, slice_str(frame));
		guest->ops->send_body(guest, part);
	}
	guest->ops->send_body(guest, S("0000"));
}

static void answer(struct push *p)
{
	AUTO(http_msg_fini) struct http_msg head = {0};
	struct http_stream *guest = p->upload->from;
	struct slice report = buf_slice(&p->report);

	head.status = 200;
	head.has_body = true;
	http_add(&head, S("Content-Type"),
		 S("application/x-git-receive-pack-result"));
	http_add(&head, S("Cache-Control"), S("no-store"));
	guest->ops->send_head(guest, &head);
	if (p->reader.wants_sideband)
		send_in_band(guest, report);
	else if (report.len > 0)
		guest->ops->send_body(guest, report);
	guest->ops->send_end(guest, &(struct http_msg){0});
	p->answered = true;
}

static enum push_step await_body(struct push *p)
{
	struct http_stream *guest = p->upload->from;

	/* The upstream, whose word this would be, has not been asked. */
	if (http_lists(p->head, S("expect"), S("100-continue"))) {
		http_remove(p->head, S("expect"));
		guest->ops->send_head(guest, &(struct http_msg){.status = 100});
	}
	upload_resume(p->upload);
	p->waiting = true;
	return PUSH_WAIT;
}

static int read_commands(struct push *p, struct err *e)
{
	struct slice fresh = slice_skip(buf_slice(&p->upload->kept), p->fed);

	if (!has_known_coding(p->head))
		return err_set(e, ERR_INVALID, "its coding is not gzip");
	p->fed += fresh.len;
	if (push_reader_feed(&p->reader, fresh, e) < 0)
		return -1;
	if (p->reader.phase != PUSH_READ && p->upload->ended)
		return err_set(e, ERR_INVALID, "it ends among its commands");
	return 0;
}

enum push_step push_advance(struct push *p, const struct policy *policy,
			    const struct policy_request *req,
			    struct refusal *why)
{
	struct err e;

	p->waiting = false;
	if (!p->settled && read_commands(p, &e) < 0) {
		refusal_fill(why, 403, "the push cannot be judged: %s", e.text);
		return PUSH_UNFIT;
	}
	if (p->reader.phase != PUSH_READ)
		return await_body(p);
	if (!p->settled && push_review(p, policy, req, why) < 0) {
		write_report(p, policy, req);
		if (!p->reader.wants_report || p->report.bad)
			return PUSH_UNFIT;
		snprintf(p->rule, sizeof(p->rule), "%s", why->rule);
		p->why = *why;
		p->why.rule = p->rule;
		p->settled = true;
	}
	/* Before a long push, git sends one with no commands, as a probe. */
	p->settled |= buf_len(&p->reader.updates) == 0;
	if (!p->settled)
		return PUSH_GO;
	/* git reads no answer until it has sent its whole pack. */
	upload_commit(p->upload);
	if (!p->upload->ended)
		return await_body(p);
	answer(p);
	return PUSH_ANSWERED;
}

void push_record(const struct push *p, struct audit_record *record)
{
	if (p == NULL)
		return;
	if (p->answered)
		record->status = 200;
	if (p->why.status != 0)
		refusal_record(&p->why, record);
	else if (p->answered)
		record->reason = S("a push of nothing, answered by airlock");
}
