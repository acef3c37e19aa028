/* Listing sandboxes through E2B's API. */
#include <time.h>

#include "base/text.h"
#include "server/e2b/view.h"

#define ROWS_MAX 100000
#define LABELS_MAX 64

struct listing {
	struct e2b_page page;
	char after[ID_SIZE]; /* or "" */
	bool oldest_first;
	unsigned states; /* a bit for each enum e2b_state */
	const char *template;
	int64_t started_after;
	struct {
		struct slice key, value;
	} labels[LABELS_MAX];
	size_t nlabels;
};

static struct slice unpercent(struct call *c, struct slice text)
{
	struct buf out =
		buf_over(arena_alloc(&c->arena, 1, text.len + 1), text.len);

	text_unpercent(&out, text);
	return buf_slice(&out);
}

/* The SDKs encode each part, then the pairs, and then the whole. */
static int read_labels(struct call *c, struct listing *l)
{
	struct slice rest = slice_str(call_query(c, "metadata"));

	for (; rest.len > 0; l->nlabels++) {
		struct slice value = slice_cut(&rest, '&');

		if (l->nlabels == LABELS_MAX || !slice_has(value, '='))
			return call_fail(
				c, API_INVALID,
				"metadata must be at most %d of KEY=VALUE, joined by &",
				LABELS_MAX);
		l->labels[l->nlabels].key =
			unpercent(c, unpercent(c, slice_cut(&value, '=')));
		l->labels[l->nlabels].value = unpercent(c, unpercent(c, value));
	}
	return 0;
}

static int read_states(struct call *c, struct listing *l)
{
	struct slice rest = slice_str(call_query(c, "state"));

	if (rest.len == 0)
		rest = slice_starts(c->path, S("/v2/")) ? S("running,paused")
							: S("running");
	while (rest.len > 0) {
		struct slice name = slice_cut(&rest, ',');
		size_t i = 0;

		while (i < E2B_GONE &&
		       !slice_eq(name, slice_str(e2b_state_names[i])))
			i++;
		if (i == E2B_GONE)
			return call_fail(
				c, API_INVALID,
				"state must be running, paused or both");
		l->states |= 1U << i;
	}
	return 0;
}

/* RFC 3339. */
static bool parse_time(const char *text, int64_t *ms)
{
	struct tm parts = {0}, zone = {0};

	text = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
	if (text == NULL)
		return false;
	*ms = (int64_t)timegm(&parts) * 1000;
	if (*text == '.')
		for (int worth = 100; *++text >= '0' && *text <= '9';
		     worth /= 10)
			*ms += (int64_t)(*text - '0') * worth;
	text = strptime(text, "%z", &zone);
	*ms -= zone.tm_gmtoff * 1000;
	return text != NULL && *text == '\0';
}

static int read_listing(struct call *c, struct listing *l)
{
	const char *order = call_query(c, "order");
	const char *template = call_query(c, "template");
	const char *since = call_query(c, "startedAfter");

	if (e2b_page_begin(c, &l->page) < 0 || read_labels(c, l) < 0 ||
	    read_states(c, l) < 0)
		return -1;
	if (template != NULL)
		l->template = e2b_source_name(c, template);
	l->oldest_first = slice_eq(slice_str(order), S("asc"));
	if (order != NULL && !l->oldest_first && strcmp(order, "desc") != 0)
		return call_fail(c, API_INVALID, "order must be asc or desc");
	if (since != NULL && !parse_time(since, &l->started_after))
		return call_fail(
			c, API_INVALID,
			"startedAfter must be a time such as 2030-01-31T12:00:00Z");
	if (l->page.after != NULL &&
	    !e2b_id_read(slice_str(l->page.after), l->after))
		return call_fail(
			c, API_INVALID,
			"nextToken must be the X-Next-Token of an earlier page");
	return 0;
}

static bool has_labels(const struct listing *l, const struct sandbox_row *row)
{
	AUTO(json_freep)
	json_t *metadata = l->nlabels > 0 ? json_stored(row->metadata) : NULL;

	for (size_t i = 0; i < l->nlabels; i++) {
		struct slice key = l->labels[i].key;
		const json_t *value = json_object_getn(
			metadata, (const char *)key.ptr, key.len);

		if (!json_is_string(value) ||
		    !slice_eq(json_slice(value), l->labels[i].value))
			return false;
	}
	return true;
}

static bool is_wanted(const struct listing *l, const struct sandbox_row *row)
{
	int order = strcmp(row->id, l->after);

	return (l->after[0] == '\0' ||
		(l->oldest_first ? order > 0 : order < 0)) &&
	       (l->states & 1U << e2b_state(row)) != 0 &&
	       row->created_at >= l->started_after &&
	       (l->template == NULL ||
		slice_eq(slice_str(row->template), slice_str(l->template))) &&
	       has_labels(l, row);
}

static struct sandbox_row *reverse(struct sandbox_row *row)
{
	struct sandbox_row *reversed = NULL;

	while (row != NULL) {
		struct sandbox_row *next = TAKE_LEAVING(row->next, reversed);

		reversed = TAKE_LEAVING(row, next);
	}
	return reversed;
}

static int list(struct call *c)
{
	struct sandbox_row *row = NULL;
	struct listing l = {0};

	if (read_listing(c, &l) < 0 ||
	    sandbox_row_list(c->db, c->principal.tenant, "sbx_z", ROWS_MAX,
			     &c->arena, &row, &c->error) < 0)
		return -1;
	for (row = l.oldest_first ? reverse(row) : row; row != NULL;
	     row = row->next) {
		struct e2b_row *e2b = NULL;

		if (is_wanted(&l, row) &&
		    e2b_row_get(c->db, row->id, &c->arena, &e2b, &c->error) < 0)
			return -1;
		if (e2b != NULL && !e2b_page_add(c, &l.page, e2b_id(c, row->id),
						 e2b_describe(c, row, e2b)))
			break;
	}
	return 0;
}

const struct route e2b_list_routes[] = {
	{"GET", "/sandboxes", ACCESS_E2B_KEY, .work = list},
	{"GET", "/v2/sandboxes", ACCESS_E2B_KEY, .work = list},
	{0},
};
