/* E2B's logs of a sandbox, which are its audit log. */
#include "audit/line.h"
#include "audit/log.h"
#include "sandbox/folder.h"
#include "server/e2b/view.h"
#include "server/sandboxes.h"

#define ENTRIES_MAX 1000

/* From the least grave. */
static const char *const levels[] = {"debug", "info", "warn", "error"};

struct reading {
	int64_t from_ms, until_ms, limit;
	bool backward;
	size_t least_level;
	const char *search;
	json_t *entries;
	bool full;
};

static size_t level_of(const struct audit_record *r)
{
	return r->verdict == AUDIT_ERROR ? 3 : r->verdict == AUDIT_DENY ? 2 : 1;
}

static int add_record(void *arg, const struct audit_record *r,
		      UNUSED struct err *e)
{
	AUTO(buf_fini) struct buf line = buf_new(AUDIT_LINE_MAX);
	struct reading *g = arg;

	if (r->time_ms < (uint64_t)g->from_ms ||
	    r->time_ms > (uint64_t)g->until_ms || level_of(r) < g->least_level)
		return 0;
	audit_line_text(&line, r);
	if (g->search != NULL &&
	    !slice_holds(buf_slice(&line), slice_str(g->search)))
		return 0;
	json_array_insert_new(
		g->entries, g->backward ? 0 : json_array_size(g->entries),
		json_pack("{so ss so s{}}", "timestamp",
			  json_time(MAX((int64_t)r->time_ms, 1)), "level",
			  levels[level_of(r)], "message",
			  json_bytes(slice_trim(buf_slice(&line))), "fields"));
	/* Whichever way we go, the one too many is last. */
	g->full = json_array_remove(g->entries, (size_t)g->limit) == 0 &&
		  !g->backward;
	return g->full ? -1 : 0;
}

static int read_log(struct call *c, struct reading *g)
{
	AUTO(folder_close) struct folder folder = {.fd = -1};

	if (e2b_read_number(c, "limit", &g->limit) < 0)
		return -1;
	g->limit = g->limit > 0 ? MIN(g->limit, ENTRIES_MAX) : ENTRIES_MAX;
	/* A sandbox that has yet to start has no folder. */
	if (folder_find(c->server->settings->home.fd,
			sandboxes_folder_id(c->sandbox->id), &folder,
			&c->error) < 0)
		return c->error.code == ERR_NOT_FOUND ? 0 : -1;
	return audit_log_read(folder.fd, add_record, g, &c->error) < 0 &&
			       !g->full
		       ? -1
		       : 0;
}

static int show_logs(struct call *c)
{
	AUTO(json_freep) json_t *entries = json_array();
	struct reading g = {.until_ms = INT64_MAX, .entries = entries};

	if (e2b_read_number(c, "start", &g.from_ms) < 0 || read_log(c, &g) < 0)
		return -1;

	json_t *lines = json_array(), *entry;
	size_t i;
	json_array_foreach(entries, i, entry)
		json_array_append_new(
			lines, json_pack("{sO ss}", "timestamp",
					 json_object_get(entry, "timestamp"),
					 "line", json_keep(&c->arena, entry)));
	return call_answer(
		c, 200,
		json_pack("{so sO}", "logs", lines, "logEntries", entries));
}

static int show_logs_v2(struct call *c)
{
	AUTO(json_freep) json_t *entries = json_array();
	const char *direction = call_query(c, "direction");
	const char *level = call_query(c, "level");
	struct reading g = {
		.until_ms = INT64_MAX,
		.backward = slice_eq(slice_str(direction), S("backward")),
		.search = call_query(c, "search"),
		.entries = entries};

	if (direction != NULL && !g.backward &&
	    strcmp(direction, "forward") != 0)
		return call_fail(c, API_INVALID,
				 "direction must be forward or backward");
	while (level != NULL && strcmp(level, levels[g.least_level]) != 0)
		if (++g.least_level == ARRAY_LEN(levels))
			return call_fail(
				c, API_INVALID,
				"level must be debug, info, warn or error");
	if (e2b_read_number(c, "cursor",
			    g.backward ? &g.until_ms : &g.from_ms) < 0 ||
	    read_log(c, &g) < 0)
		return -1;
	return call_answer(c, 200, json_pack("{sO}", "logs", entries));
}

const struct route e2b_log_routes[] = {
	{"GET", "/sandboxes/{id}/logs", ACCESS_E2B_KEY, .of_sandbox = true,
	 .slow = show_logs},
	{"GET", "/v2/sandboxes/{id}/logs", ACCESS_E2B_KEY, .of_sandbox = true,
	 .slow = show_logs_v2},
	{0},
};
