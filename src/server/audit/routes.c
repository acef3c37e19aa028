/* A sandbox's audit log: in pages, as a stream, or summed. */
#include "audit/line.h"
#include "audit/tail.h"
#include "audit/tally.h"
#include "sandbox/folder.h"
#include "server/audit/feed.h"
#include "server/field.h"
#include "server/sandboxes.h"

struct reading {
	struct call *call;
	struct audit_query query;
	struct page page;
	struct audit_tally *tally; /* or else it fills the page */
	bool full;
};

static int on_record(void *arg, const struct audit_record *r,
		     UNUSED struct err *e)
{
	AUTO(buf_fini) struct buf line = buf_new(AUDIT_LINE_MAX + 1);
	struct reading *rd = arg;

	if (!audit_filter_passes(&rd->query.filter, r))
		return 0;
	if (rd->tally != NULL) {
		audit_tally_add(rd->tally, r);
		return 0;
	}
	audit_line_json(&line, r, r->seq);
	buf_u8(&line, '\0');
	rd->full = !page_add_numbered(
		rd->call, &rd->page, (int64_t)r->seq,
		json_stored((const char *)buf_slice(&line).ptr));
	return rd->full ? -1 : 0;
}

static int read_log(struct reading *rd)
{
	AUTO(folder_close) struct folder folder = {.fd = -1};
	struct audit_tail tail = {rd->query.after};
	struct call *c = rd->call;

	/* A sandbox that has yet to start has no folder. */
	if (folder_find(c->server->settings->home.fd,
			sandboxes_folder_id(c->sandbox->id), &folder,
			&c->error) < 0)
		return c->error.code == ERR_NOT_FOUND ? 0 : call_failed(c);
	if (rd->query.tail != TAIL_ALL)
		audit_tail_keep_last(&tail, folder.fd, rd->query.tail);
	if (audit_tail_read(&tail, folder.fd, on_record, rd, &c->error) < 0 &&
	    !rd->full)
		return call_failed(c);
	return 0;
}

static int list(struct call *c)
{
	struct reading rd = {c};
	int64_t after = 0;

	if (audit_query_read(c, &rd.query) < 0)
		return -1;
	if (call_wants_events(c))
		return audit_feed_plan(c, &rd.query);
	if (page_begin(c, &rd.page) < 0 ||
	    page_number(c, &rd.page, (int64_t)rd.query.after, &after) < 0)
		return -1;
	rd.query.after = (uint64_t)after;
	if (rd.page.after != NULL)
		rd.query.tail = TAIL_ALL;
	return read_log(&rd);
}

static int sum(struct call *c)
{
	AUTO(audit_tally_freep) struct audit_tally *tally = audit_tally_new();
	AUTO(buf_fini) struct buf text = buf_new(AUDIT_TALLY_TEXT_MAX);
	struct reading rd = {c, .tally = tally};

	if (audit_query_read(c, &rd.query) < 0 || read_log(&rd) < 0)
		return -1;
	audit_tally_json(tally, &text);
	return call_answer_bytes(c, 200, "application/json",
				 arena_copy(&c->arena, buf_slice(&text)));
}

static int follow_all(struct call *c)
{
	struct audit_query query;

	if (audit_query_read(c, &query) < 0)
		return -1;
	if (!call_wants_events(c))
		return call_fail_field(
			c, API_INVALID, "Accept",
			"this route is a stream: send Accept: text/event-stream");
	if (query.after > 0)
		return call_fail_field(
			c, API_INVALID, "after",
			"each sandbox has its own numbers; use tail or since");
	if (query.tail == TAIL_ALL && query.filter.since_ms == 0)
		query.tail = 0;
	return audit_feed_plan(c, &query);
}

const struct route audit_routes[] = {
	{"GET", "/v1/sandboxes/{id}/audit", ACCESS_KEY, .of_sandbox = true,
	 .slow = list, .then = audit_feed_start},
	{"GET", "/v1/sandboxes/{id}/audit/summary", ACCESS_KEY,
	 .of_sandbox = true, .slow = sum},
	{"GET", "/v1/audit", ACCESS_KEY, .slow = follow_all,
	 .then = audit_feed_start},
	{0},
};
