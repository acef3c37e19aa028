/*
 * Opening and closing a sandbox's ports. A port is only ever reached through a
 * session, and no session reaches one that has been closed.
 */
#include "server/data/live.h"
#include "server/field.h"

#define EXPOSURES_MAX 256

static json_t *exposure_json(const struct exposure_row *row)
{
	return json_pack("{sI ss ss ss ss sn sn sn so so so}", "port",
			 (json_int_t)row->port, "protocol", "tcp", "visibility",
			 row->public ? "public" : "private", "desired_state",
			 row->open ? "open" : "closed", "apply_state",
			 "applied", "last_error", "last_bridge_status",
			 "last_applied_bridge_generation", "last_observed_at",
			 json_time(row->updated_at), "created_at",
			 json_time(row->created_at), "updated_at",
			 json_time(row->updated_at));
}

static int list(struct call *c)
{
	struct exposure_row *rows;

	if (exposure_row_list(c->db, c->sandbox->id, 0, &c->arena, &rows,
			      &c->error) < 0)
		return -1;

	json_t *all = json_array();
	for (; rows != NULL; rows = rows->next)
		json_array_append_new(all, exposure_json(rows));
	return call_answer(c, 200, json_pack("{so}", "exposures", all));
}

static int new_exposure(struct call *c, int64_t port, struct exposure_row **out)
{
	size_t count = 0;

	if (exposure_row_list(c->db, c->sandbox->id, 0, &c->arena, out,
			      &c->error) < 0)
		return -1;
	for (const struct exposure_row *row = *out; row != NULL;
	     row = row->next)
		count++;
	if (count >= EXPOSURES_MAX)
		return call_fail(
			c, API_QUOTA,
			"at most %d of a sandbox's ports can be opened or closed",
			EXPOSURES_MAX);
	*out = arena_alloc(&c->arena, 1, sizeof(**out));
	**out = (struct exposure_row){port, .created_at = now_ms()};
	return 0;
}

/* The path's exposure, as it is stored or else new. */
static int find(struct call *c, struct exposure_row **out)
{
	uint64_t port = 0;
	int protocol;

	if (!slice_to_u64(slice_str(call_parameter(c, "port")), UINT16_MAX,
			  &port) ||
	    port == 0)
		return call_fail_field(c, API_INVALID, "port",
				       "port must be a number from 1 to 65535");
	if (field_choice(c, FIELD("protocol"), (const char *[]){"tcp", NULL},
			 &protocol) < 0 ||
	    exposure_row_list(c->db, c->sandbox->id, (int64_t)port, &c->arena,
			      out, &c->error) < 0)
		return -1;
	return *out != NULL ? 0 : new_exposure(c, (int64_t)port, out);
}

static int keep(struct call *c, struct exposure_row *row, bool open)
{
	row->open = open;
	/* It orders the changes, so it always rises. */
	row->updated_at = MAX(now_ms(), row->updated_at + 1);
	c->state = row;
	call_answer(c, 200, json_pack("{so}", "exposure", exposure_json(row)));
	return exposure_row_put(c->db, c->sandbox->id, row, &c->error);
}

static int open_port(struct call *c)
{
	struct exposure_row *row;
	int visibility = 0;

	if (find(c, &row) < 0 ||
	    field_choice(c, FIELD("visibility"),
			 (const char *[]){"private", "public", NULL},
			 &visibility) < 0)
		return -1;
	row->public = visibility == 1;
	return keep(c, row, true);
}

static int close_port(struct call *c)
{
	struct exposure_row *row;

	return find(c, &row) < 0 ? -1 : keep(c, row, false);
}

static void apply(struct call *c)
{
	live_set_port(c->sandbox->id, c->state);
}

#define PORTS "/v1/sandboxes/{id}/ports"

const struct route port_routes[] = {
	{"GET", PORTS, ACCESS_KEY, .of_sandbox = true, .work = list},
	{"POST", PORTS "/{port}/open", ACCESS_KEY, BODY_JSON,
	 .keyed_s = KEYED_DAY, .of_sandbox = true, .work = open_port,
	 .then = apply},
	{"POST", PORTS "/{port}/close", ACCESS_KEY, BODY_JSON,
	 .keyed_s = KEYED_DAY, .of_sandbox = true, .work = close_port,
	 .then = apply},
	{0},
};
