/* E2B's routes for volumes. */
#include "runtime/volume.h"
#include "server/admin/quota.h"
#include "server/e2b/view.h"
#include "server/field.h"
#include "server/volumes/content.h"
#include "server/volumes/sweeper.h"
#include "server/volumes/token.h"

#define NAME_LEN_MAX 128

static json_t *describe(const struct volume_row *row)
{
	return json_pack("{ss ss}", "volumeID", row->id, "name", row->name);
}

static int answer_with_token(struct call *c, uint16_t status,
			     const struct volume_row *row)
{
	const char *token = NULL;

	if (volume_token_make(c, row, &token) < 0)
		return -1;
	call_answer(c, status, describe(row));
	return json_object_set_new(c->answer, "token", json_string(token));
}

static int read_name(struct call *c, const char **out)
{
	if (e2b_only(c, c->json, "", "name") < 0 ||
	    field_string(c, FIELD("name", true, 1, NAME_LEN_MAX), out) < 0)
		return -1;
	for (const char *p = *out; *p != '\0'; p++)
		if (!ascii_is_alnum((uint8_t)*p) && *p != '_' && *p != '-')
			return call_fail(
				c, API_INVALID,
				"a volume's name may have only letters, digits, \"_\" and \"-\"");
	return 0;
}

static int check_room(struct call *c, const char *name)
{
	struct volume_row *row = NULL;
	int64_t most = 0, count = 0;

	if (quota_of_objects(c, QUOTA_VOLUMES, &most) < 0 ||
	    volume_row_list(c->db, c->principal.tenant, &c->arena, &row,
			    &c->error) < 0)
		return -1;
	for (; row != NULL; row = row->next, count++)
		if (strcmp(row->name, name) == 0)
			return call_fail(c, API_CONFLICT,
					 "there is a volume named %s already",
					 name);
	if (count < most)
		return 0;
	quota_refuse(c, QUOTA_VOLUMES, most);
	return -1;
}

/* The folder comes before the commit, so that every row has one. */
static int create(struct call *c)
{
	char id[ID_SIZE];
	struct volume_row row = {id, c->principal.tenant,
				 .salt = volume_salt_new(&c->arena)};
	const struct volume volume = {&c->server->settings->home, row.tenant,
				      id, -1};
	struct err ignored;

	id_new("vol_", id);
	if (read_name(c, &row.name) < 0 || check_room(c, row.name) < 0 ||
	    volume_row_insert(c->db, &row, &c->error) < 0 ||
	    answer_with_token(c, 201, &row) < 0)
		return -1;
	if (volume_create(&volume, &c->error) == 0)
		return 0;
	if (volume_remove(&volume, &ignored) < 0)
		err_prefix(&c->error, "part of volume %s is left", id);
	return call_failed(c);
}

static int make_durable(struct call *c)
{
	return server_sync(c->server, &c->error);
}

static int list(struct call *c)
{
	struct volume_row *row = NULL;

	if (volume_row_list(c->db, c->principal.tenant, &c->arena, &row,
			    &c->error) < 0)
		return -1;
	call_answer(c, 200, json_array());
	for (; row != NULL; row = row->next)
		json_array_append_new(c->answer, describe(row));
	return 0;
}

static int find(struct call *c, struct volume_row **out)
{
	if (volume_row_get(c->db, call_parameter(c, "volume"), &c->arena, out,
			   &c->error) < 0)
		return -1;
	if (*out == NULL || strcmp((*out)->tenant, c->principal.tenant) != 0)
		return call_fail(c, API_NOT_FOUND, "there is no such volume");
	return 0;
}

static int get(struct call *c)
{
	struct volume_row *row = NULL;

	return find(c, &row) < 0 ? -1 : answer_with_token(c, 200, row);
}

static int condemn(struct call *c)
{
	struct volume_row *row = NULL;
	struct sandbox_row *holder = NULL;

	if (find(c, &row) < 0 ||
	    volume_holder(c->db, row, "", &c->arena, &holder, &c->error) < 0)
		return -1;
	if (holder != NULL)
		return call_fail(
			c, API_CONFLICT,
			"volume %s is mounted in sandbox %s; kill that first",
			row->name, e2b_id(c, holder->id));
	if (volume_row_condemn(c->db, row->id, &c->error) < 0)
		return -1;
	return call_answer(c, 204, NULL);
}

static void sweep(struct call *c)
{
	volumes_sweep(c->server);
}

#define CONTENT(method, what, body, prepare)                                   \
	{                                                                      \
		method, "/volumecontent/{volume}/" what, ACCESS_E2B_OPEN,      \
			body, .body_max = 4 * KIB, .work = (prepare),          \
			      .then = content_start                            \
	}

const struct route volume_routes[] = {
	{"POST", "/volumes", ACCESS_E2B_KEY, BODY_JSON, .work = create,
	 .slow = make_durable},
	{"GET", "/volumes", ACCESS_E2B_KEY, .work = list},
	{"GET", "/volumes/{volume}", ACCESS_E2B_KEY, .work = get},
	{"DELETE", "/volumes/{volume}", ACCESS_E2B_KEY, .work = condemn,
	 .then = sweep},
	CONTENT("GET", "path", BODY_NONE, content_stat),
	CONTENT("PATCH", "path", BODY_BYTES, content_change),
	CONTENT("DELETE", "path", BODY_NONE, content_remove),
	CONTENT("GET", "dir", BODY_NONE, content_list),
	CONTENT("POST", "dir", BODY_NONE, content_mkdir),
	CONTENT("GET", "file", BODY_NONE, content_read),
	{"PUT", "/volumecontent/{volume}/file", ACCESS_E2B_OPEN, BODY_STREAMED,
	 .work = content_write, .then = content_start},
	{0},
};
