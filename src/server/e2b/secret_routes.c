/*
 * E2B's secrets, which are the tenant's in the vault. As in server/admin, a
 * value passes only through memory that is wiped, and no error quotes it.
 */
#include "base/mem.h"
#include "crypto/secret.h"
#include "sandbox/vault.h"
#include "server/admin/quota.h"
#include "server/e2b/header_values.h"
#include "server/e2b/view.h"
#include "server/field.h"

#define ID_PREFIX "sec_"
#define BODY_MAX (128 * KIB)
#define METADATA_BYTES_MAX (16 * KIB)

/* A call's state. */
struct inquiry {
	const char *reference; /* a name, or the vault's id */
	struct slice value;
	const char *metadata;
	int64_t quota;
	struct slice rows; /* the vault's answer */
};

static int refuse_missing(struct call *c)
{
	return call_fail(c, API_NOT_FOUND, "there is no such secret");
}

static int ask_vault(struct call *c, uint8_t type, const struct buf *fields)
{
	const struct settings *s = c->server->settings;
	struct vault_access access = {s->home.path, s->master_key_file,
				      c->principal.tenant};
	AUTO(buf_fini) struct buf rows = buf_new(VAULT_ANSWER_MAX);
	struct inquiry *q = c->state;

	if (vault_wait(&access, type,
		       fields != NULL ? buf_slice(fields) : S(""), &rows,
		       &c->error) == 0) {
		q->rows = arena_copy(&c->arena, buf_slice(&rows));
		return 0;
	}
	if (c->error.code == ERR_NOT_FOUND && type != VAULT_CREATE)
		return refuse_missing(c);
	if (c->error.code == ERR_DENIED && type == VAULT_CREATE)
		return call_fail(c, API_CONFLICT,
				 "a secret of that name exists");
	if (c->error.code == ERR_LIMIT && type == VAULT_CREATE)
		quota_refuse(c, QUOTA_SECRETS, q->quota);
	return -1;
}

static bool is_header_value(struct slice name)
{
	return slice_starts(name, S(HEADER_VALUE_PREFIX));
}

/* A secret that was made some other way has no note, and no known age. */
static int read_note(struct call *c, const struct vault_listed *row,
		     struct secret_note *out)
{
	*out = (struct secret_note){c->principal.tenant,
				    arena_str(&c->arena, row->id),
				    "{}",
				    1,
				    1,
				    1};
	return secret_note_get(c->db, &c->arena, out, &c->error);
}

static json_t *describe(const struct vault_listed *row,
			const struct secret_note *note)
{
	return json_pack("{so so sI so so so}", "secretID",
			 json_sprintf(ID_PREFIX "%s", note->id), "name",
			 json_bytes(row->name), "currentVersion",
			 (json_int_t)note->version, "metadata",
			 json_stored(note->metadata), "createdAt",
			 json_time(note->created_at), "updatedAt",
			 json_time(note->updated_at));
}

/* Among the vault's rows, the one that the call is about. */
static int find(struct call *c, struct vault_listed *row,
		struct secret_note *note)
{
	const struct inquiry *q = c->state;
	struct slice wanted = slice_str(q->reference);
	struct reader rows = rd_new(q->rows);

	while (vault_next_listed(&rows, row))
		if (slice_eq(row->name, wanted) || slice_eq(row->id, wanted))
			return read_note(c, row, note);
	return refuse_missing(c);
}

static int read_reference(struct call *c)
{
	struct inquiry *q = c->state = arena_alloc(&c->arena, 1, sizeof(*q));
	struct slice given = slice_str(call_parameter(c, "secret"));
	char checked[VAULT_NAME_LEN + 1];

	if (slice_starts(given, S(ID_PREFIX)))
		given = slice_skip(given, strlen(ID_PREFIX));
	q->reference = e2b_secret_name(c, given);
	if (vault_name_parse(given, "secret", checked, &c->error) < 0 ||
	    is_header_value(slice_str(q->reference)))
		return refuse_missing(c);
	return 0;
}

static int read_name(struct call *c, json_t *body)
{
	struct inquiry *q = c->state;
	char checked[VAULT_NAME_LEN + 1];
	const char *name = NULL;

	if (field_string(c, FIELD("name", true, .in = body), &name) < 0)
		return -1;
	q->reference = e2b_secret_name(c, slice_str(name));
	if (vault_secret_name_parse(slice_str(q->reference), checked,
				    &c->error) < 0)
		return call_fail(c, API_INVALID, "%s", c->error.text);
	if (slice_starts(slice_str(checked), S(ID_PREFIX)) ||
	    is_header_value(slice_str(checked)))
		return call_fail(c, API_INVALID,
				 "a name cannot start with " ID_PREFIX
				 " or " HEADER_VALUE_PREFIX);
	return 0;
}

static int read_body(struct call *c, bool is_new)
{
	struct slice text = buf_slice(&c->body);
	AUTO(json_freep)
	json_t *body = json_loadb((const char *)text.ptr, text.len,
				  JSON_REJECT_DUPLICATES, NULL);
	struct inquiry *q = c->state;
	json_t *metadata = NULL;
	const char *value = NULL;

	buf_fini(&c->body);
	if (!json_is_object(body))
		return call_fail(c, API_INVALID,
				 "the body must be a JSON object");
	if (e2b_only(c, body, "",
		     is_new ? "name value metadata" : "value metadata") < 0 ||
	    field_string(c, FIELD("value", true, 1, SECRET_LEN_MAX, body),
			 &value) < 0 ||
	    e2b_read_metadata(c, body, &metadata) < 0)
		return -1;
	q->value = arena_copy(&c->arena, slice_str(value));
	q->metadata = json_keep(&c->arena, metadata);
	if (slice_str(q->metadata).len > METADATA_BYTES_MAX)
		return call_fail(c, API_INVALID,
				 "metadata must be at most %zu bytes",
				 METADATA_BYTES_MAX);
	return is_new ? read_name(c, body) : 0;
}

static int read_creation(struct call *c)
{
	struct inquiry *q = c->state = arena_alloc(&c->arena, 1, sizeof(*q));

	return read_body(c, true) < 0
		       ? -1
		       : quota_of_objects(c, QUOTA_SECRETS, &q->quota);
}

static int read_update(struct call *c)
{
	return read_reference(c) < 0 ? -1 : read_body(c, false);
}

static bool creates(const struct call *c)
{
	return c->match.count == 0;
}

static int store(struct call *c)
{
	AUTO(buf_fini) struct buf fields = buf_new_wiped(VAULT_REQUEST_MAX);
	const struct inquiry *q = c->state;

	if (creates(c))
		buf_be32(&fields, (uint32_t)q->quota);
	buf_str8(&fields, slice_str(q->reference));
	buf_str8(&fields, S("")); /* any id, or the one that it has */
	buf_str32(&fields, q->value);
	return ask_vault(c, creates(c) ? VAULT_CREATE : VAULT_ROTATE, &fields);
}

static int note_stored(struct call *c)
{
	const struct inquiry *q = c->state;
	struct vault_listed row;
	struct secret_note note;

	if (find(c, &row, &note) < 0)
		return -1;
	note.updated_at = now_ms();
	if (creates(c))
		note.created_at = note.updated_at;
	else
		note.version++;
	if (q->metadata != NULL)
		note.metadata = q->metadata;
	if (secret_note_put(c->db, &note, &c->error) < 0)
		return -1;
	return call_answer(c, creates(c) ? 201 : 200, describe(&row, &note));
}

static void on_stored(struct call *c)
{
	call_continue(c, note_stored, NULL);
}

static int fetch_all(struct call *c)
{
	if (c->state == NULL)
		c->state = arena_alloc(&c->arena, 1, sizeof(struct inquiry));
	return ask_vault(c, VAULT_LIST, NULL);
}

static int answer_one(struct call *c)
{
	struct vault_listed row;
	struct secret_note note;

	return find(c, &row, &note) < 0
		       ? -1
		       : call_answer(c, 200, describe(&row, &note));
}

static void show_one(struct call *c)
{
	call_continue(c, answer_one, NULL);
}

/* The vault lists by name. A damaged row may hold any bytes. */
static int answer_page(struct call *c)
{
	struct reader rows = rd_new(((struct inquiry *)c->state)->rows);
	struct vault_listed row;
	struct secret_note note;
	struct e2b_page page;

	if (e2b_page_begin(c, &page) < 0)
		return -1;
	while (vault_next_listed(&rows, &row)) {
		const char *name = arena_str(&c->arena, row.name);

		if (row.damaged || is_header_value(row.name) ||
		    (page.after != NULL && strcmp(name, page.after) <= 0))
			continue;
		if (read_note(c, &row, &note) < 0)
			return -1;
		if (!e2b_page_add(c, &page, name, describe(&row, &note)))
			break;
	}
	return 0;
}

static void show_page(struct call *c)
{
	call_continue(c, answer_page, NULL);
}

/* Only the list, taken beforehand, tells the id of what a name removes. */
static int remove_secret(struct call *c)
{
	AUTO(buf_fini) struct buf fields = buf_new(KIB);
	struct inquiry *q = c->state;

	if (fetch_all(c) < 0)
		return -1;

	struct slice before = q->rows;
	buf_str8(&fields, slice_str(q->reference));
	if (ask_vault(c, VAULT_REMOVE, &fields) < 0)
		return -1;
	q->rows = before;
	return 0;
}

static int drop_note(struct call *c)
{
	struct vault_listed row;
	struct secret_note note;

	if (find(c, &row, &note) < 0 ||
	    secret_note_delete(c->db, &note, &c->error) < 0)
		return -1;
	return call_answer(c, 204, NULL);
}

static void on_removed(struct call *c)
{
	call_continue(c, drop_note, NULL);
}

#define ONE "/secrets/{secret}"

const struct route e2b_secret_routes[] = {
	{"POST", "/secrets", ACCESS_E2B_KEY, BODY_BYTES, BODY_MAX,
	 .work = read_creation, .slow = store, .then = on_stored},
	{"GET", "/secrets", ACCESS_E2B_KEY, .slow = fetch_all,
	 .then = show_page},
	{"GET", ONE, ACCESS_E2B_KEY, .work = read_reference, .slow = fetch_all,
	 .then = show_one},
	{"POST", ONE, ACCESS_E2B_KEY, BODY_BYTES, BODY_MAX, .work = read_update,
	 .slow = store, .then = on_stored},
	{"DELETE", ONE, ACCESS_E2B_KEY, .work = read_reference,
	 .slow = remove_secret, .then = on_removed},
	{0},
};
