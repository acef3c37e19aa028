/* Routes that only tell: the audit log, metrics, and the API's description. */
#include "audit/line.h"
#include "audit/log.h"
#include "sandbox/folder.h"
#include "server/admin/metrics.h"
#include "server/field.h"
#include "server/openapi/document.h"
#include "server/sandboxes.h"

struct audit_page {
	struct call *call;
	struct page page;
	int64_t after;
	bool full;
};

static int add_record(void *arg, const struct audit_record *r,
		      UNUSED struct err *e)
{
	AUTO(buf_fini) struct buf line = buf_new(AUDIT_LINE_MAX + 1);
	struct audit_page *p = arg;

	/* A torn last line has the number of the record before it. */
	if ((int64_t)r->seq <= p->after)
		return 0;
	audit_line_json(&line, r, r->seq);
	buf_u8(&line, '\0');
	p->full = !page_add_numbered(
		p->call, &p->page, (int64_t)r->seq,
		json_stored((const char *)buf_slice(&line).ptr));
	return p->full ? -1 : 0;
}

/* ?after= serves a follower, to whom the last page gives no cursor. */
static int read_start(struct call *c, struct audit_page *p)
{
	const char *after = call_query(c, "after");
	uint64_t seq = 0;

	if (after != NULL && !slice_to_u64(slice_str(after), INT64_MAX, &seq))
		return call_fail_field(c, API_INVALID, "after",
				       "after must be a record's seq");
	if (page_begin(c, &p->page) < 0)
		return -1;
	return page_number(c, &p->page, (int64_t)seq, &p->after);
}

static int audit_list(struct call *c)
{
	AUTO(folder_close) struct folder folder = {.fd = -1};
	struct audit_page p = {c};

	if (read_start(c, &p) < 0)
		return -1;
	/* A sandbox that has yet to start has no folder. */
	if (folder_find(c->server->settings->home.fd,
			sandboxes_folder_id(c->sandbox->id), &folder,
			&c->error) < 0)
		return c->error.code == ERR_NOT_FOUND ? 0 : call_failed(c);
	if (audit_log_read_after(folder.fd, (uint64_t)p.after, add_record, &p,
				 &c->error) < 0 &&
	    !p.full)
		return call_failed(c);
	return 0;
}

static void describe_api(struct call *c)
{
	call_answer_bytes(c, 200, "application/json", openapi_document);
}

/* The body, with its password, stays unread. */
static void refuse_login(struct call *c)
{
	call_refuse(
		c, API_UNAUTHORIZED,
		"this server has no accounts or passwords: on its machine, run `airlock key create NAME`, and use what it prints as the token");
}

const struct route report_routes[] = {
	{"GET", "/v1/sandboxes/{id}/audit", ACCESS_KEY, .of_sandbox = true,
	 .slow = audit_list},
	{"GET", "/metrics", ACCESS_KEY, .work = metrics_gather,
	 .then = metrics_answer},
	{"GET", "/openapi.json", ACCESS_PUBLIC, .then = describe_api},
	{"GET", "/openapi-m1.json", ACCESS_PUBLIC, .then = describe_api},
	{"GET", "/openapi-full.json", ACCESS_PUBLIC, .then = describe_api},
	{"POST", "/auth/v1/sessions", ACCESS_PUBLIC, .then = refuse_login},
	{0},
};
