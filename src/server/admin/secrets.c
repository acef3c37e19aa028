/*
 * A tenant's secrets. A value goes from the request's body to the vault,
 * through memory that is wiped, and never comes back. No error quotes the body,
 * and no route here is keyed, so nothing of it reaches server.db.
 */
#include <malloc.h>

#include "base/mem.h"
#include "crypto/secret.h"
#include "sandbox/vault.h"
#include "server/admin/quota.h"
#include "server/admin/secrets.h"
#include "server/field.h"

#define SECRET_BODY_MAX (128 * KIB) /* a value may be all \u escapes */

/* A call's state: what to ask the vault, and what to make of its answer. */
struct inquiry {
	struct call *call;
	uint8_t type;
	struct slice fields;
	int (*answer)(struct inquiry *q, struct reader *rows);
	const char *reference;
	int64_t quota;
	struct page page;
	struct vault_call *vault;
};

static void free_wiped(void *p)
{
	if (p != NULL)
		explicit_bzero(p, malloc_usable_size(p));
	free(p);
}

void secrets_start(void)
{
	json_set_alloc_funcs(xmalloc, free_wiped);
}

static struct inquiry *inquiry_new(struct call *c, uint8_t type,
				   int (*answer)(struct inquiry *q,
						 struct reader *rows))
{
	struct inquiry *q = arena_alloc(&c->arena, 1, sizeof(*q));

	*q = (struct inquiry){.call = c, .type = type, .answer = answer};
	c->state = q;
	return q;
}

static int refuse_missing(struct call *c)
{
	return call_fail(c, API_NOT_FOUND,
			 "there is no such secret; see GET /v1/secrets");
}

static void explain(struct inquiry *q, const struct err *e)
{
	struct call *c = q->call;
	bool creates = q->type == VAULT_CREATE;

	if (e->code == ERR_NOT_FOUND && q->reference != NULL) {
		(void)refuse_missing(c);
	} else if (e->code == ERR_LIMIT && creates) {
		quota_refuse(c, QUOTA_SECRETS, q->quota);
	} else if (e->code == ERR_DENIED && creates) {
		call_refuse(c, API_CONFLICT,
			    "%s; rotate it with PUT /v1/secrets/NAME", e->text);
	} else {
		c->error = *e;
		call_break(c);
	}
}

static void on_answer(void *owner, struct vault_answer *a)
{
	struct inquiry *q = owner;
	struct reader rows = rd_new(a->body);

	if (a->error != NULL)
		explain(q, a->error);
	else
		q->answer(q, &rows);
	vault_call_free(TAKE(q->vault));
	call_finish(q->call);
}

static void on_gone(void *owner)
{
	struct inquiry *q = owner;

	vault_call_free(TAKE(q->vault));
}

static void ask_vault(struct call *c)
{
	static const struct call_events events = {.on_gone = on_gone};
	const struct settings *s = c->server->settings;
	struct vault_access access = {s->home.path, s->master_key_file,
				      c->principal.tenant};
	struct inquiry *q = c->state;

	call_hold(c, &events, q);
	q->vault = vault_request(c->server->loop, &access, q->type, q->fields,
				 (struct vault_handler){on_answer, q});
}

static json_t *describe(const struct vault_listed *row)
{
	json_t *hosts = json_array();

	for (struct slice rest = row->hosts; rest.len > 0;)
		json_array_append_new(hosts, json_bytes(slice_cut(&rest, ',')));
	return json_pack("{so so so sb}", "id", json_bytes(row->id), "name",
			 json_bytes(row->name), "hosts", hosts, "damaged",
			 row->damaged);
}

/* The vault lists by name. */
static int answer_page(struct inquiry *q, struct reader *rows)
{
	struct vault_listed row;

	while (vault_next_listed(rows, &row)) {
		const char *name = arena_str(&q->call->arena, row.name);

		if ((q->page.after == NULL ||
		     strcmp(name, q->page.after) > 0) &&
		    !page_add(q->call, &q->page, name, describe(&row)))
			break;
	}
	return 0;
}

static int answer_one(struct inquiry *q, struct reader *rows)
{
	struct slice wanted = slice_str(q->reference);
	struct vault_listed row;

	while (vault_next_listed(rows, &row))
		if (q->type != VAULT_LIST || slice_eq(row.name, wanted) ||
		    slice_eq_nocase(row.id, wanted))
			return call_answer(q->call,
					   q->type == VAULT_CREATE ? 201 : 200,
					   describe(&row));
	return refuse_missing(q->call);
}

static int answer_nothing(struct inquiry *q, UNUSED struct reader *rows)
{
	return call_answer(q->call, 204, NULL);
}

static int read_reference(struct inquiry *q)
{
	struct call *c = q->call;
	char checked[VAULT_NAME_LEN + 1];

	q->reference = call_parameter(c, "secret");
	if (vault_name_parse(slice_str(q->reference), "secret", checked,
			     &c->error) < 0)
		return call_fail_field(c, API_INVALID, "secret", "%s",
				       c->error.text);
	return 0;
}

/* jansson's own message would quote the text. */
static int parse_body(struct call *c, json_t **out)
{
	struct slice text = buf_slice(&c->body);

	*out = json_loadb((const char *)text.ptr, text.len,
			  JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, NULL);
	buf_fini(&c->body);
	if (*out == NULL)
		return call_fail(c, API_INVALID, "the body is not JSON");
	if (!json_is_object(*out))
		return call_fail(c, API_SHAPE,
				 "the body must be a JSON object");
	return 0;
}

/* A mistyped "hosts" would leave the secret unbound. */
static int check_members(struct call *c, json_t *body, bool creates)
{
	size_t known = !!json_object_get(body, "value") +
		       (size_t) !!json_object_get(body, "hosts");

	if (creates)
		known += !!json_object_get(body, "name") +
			 (size_t) !!json_object_get(body, "id");
	if (known == json_object_size(body))
		return 0;
	return call_fail(c, API_SHAPE,
			 "the body may have only %svalue and hosts",
			 creates ? "name, id, " : "");
}

static int put_name_and_id(struct call *c, json_t *body, struct buf *fields)
{
	char name[VAULT_NAME_LEN + 1], id[VAULT_UUID_LEN + 1] = "";
	const char *given_name = NULL, *given_id = NULL;

	if (field_string(c, FIELD("name", true, .in = body), &given_name) < 0 ||
	    field_string(c, FIELD("id", .in = body), &given_id) < 0)
		return -1;
	if (vault_secret_name_parse(slice_str(given_name), name, &c->error) < 0)
		return call_fail_field(c, API_INVALID, "name", "%s",
				       c->error.text);
	if (given_id != NULL && !vault_uuid_parse(slice_str(given_id), id))
		return call_fail_field(c, API_INVALID, "id",
				       "id must be a UUID");
	buf_str8(fields, slice_str(name));
	buf_str8(fields, slice_str(id));
	return 0;
}

/* Ends the request. A rotation keeps the hosts or replaces them with some. */
static int put_value_and_hosts(struct inquiry *q, json_t *body,
			       struct buf *fields)
{
	struct call *c = q->call;
	struct strings hosts = {0};
	const char *value = NULL;

	if (field_string(c, FIELD("value", true, 1, SECRET_LEN_MAX, body),
			 &value) < 0 ||
	    field_strings(c,
			  FIELD("hosts", false, q->type == VAULT_ROTATE,
				VAULT_HOSTS_MAX, body),
			  &hosts) < 0)
		return -1;
	buf_str32(fields, slice_str(value));
	for (size_t i = 0; i < hosts.n; i++)
		if (!vault_put_host(fields, slice_str(hosts.items[i])))
			return call_fail_field(
				c, API_INVALID, "hosts",
				"hosts[%zu] must be one exact name, such as api.github.com, or *.NAME: no scheme, port, path or address",
				i);
	q->fields = arena_copy(&c->arena, buf_slice(fields));
	return 0;
}

static int secret_create(struct call *c)
{
	struct inquiry *q = inquiry_new(c, VAULT_CREATE, answer_one);
	AUTO(buf_fini) struct buf fields = buf_new_wiped(VAULT_REQUEST_MAX);
	AUTO(json_freep) json_t *body = NULL;

	if (parse_body(c, &body) < 0 || check_members(c, body, true) < 0 ||
	    quota_of_objects(c, QUOTA_SECRETS, &q->quota) < 0)
		return -1;
	buf_be32(&fields, (uint32_t)q->quota);
	if (put_name_and_id(c, body, &fields) < 0)
		return -1;
	return put_value_and_hosts(q, body, &fields);
}

static int secret_rotate(struct call *c)
{
	struct inquiry *q = inquiry_new(c, VAULT_ROTATE, answer_one);
	AUTO(buf_fini) struct buf fields = buf_new_wiped(VAULT_REQUEST_MAX);
	AUTO(json_freep) json_t *body = NULL;

	if (read_reference(q) < 0 || parse_body(c, &body) < 0 ||
	    check_members(c, body, false) < 0)
		return -1;
	buf_str8(&fields, slice_str(q->reference));
	buf_str8(&fields, S("")); /* the id stays */
	return put_value_and_hosts(q, body, &fields);
}

static int secret_list(struct call *c)
{
	return page_begin(c, &inquiry_new(c, VAULT_LIST, answer_page)->page);
}

static int secret_get(struct call *c)
{
	return read_reference(inquiry_new(c, VAULT_LIST, answer_one));
}

static int secret_delete(struct call *c)
{
	struct inquiry *q = inquiry_new(c, VAULT_REMOVE, answer_nothing);
	AUTO(buf_fini) struct buf fields = buf_new(KIB);

	if (read_reference(q) < 0)
		return -1;
	buf_str8(&fields, slice_str(q->reference));
	q->fields = arena_copy(&c->arena, buf_slice(&fields));
	return 0;
}

static int reference_delete(struct call *c)
{
	const char *id = NULL;

	return call_id(c, "secret", "", &id) < 0 ? -1 : secret_delete(c);
}

/* The body stays unread, as it may hold a value. */
static int reference_create(struct call *c)
{
	return call_fail_field(
		c, API_SHAPE, "provider",
		"this server has no secret provider, such as aws_secrets_manager; store the value with POST /v1/secrets, and use its name or id as credential_reference_id");
}

const struct route secret_routes[] = {
	{"POST", "/v1/secrets", ACCESS_KEY, BODY_BYTES, SECRET_BODY_MAX,
	 .work = secret_create, .then = ask_vault},
	{"GET", "/v1/secrets", ACCESS_KEY, .work = secret_list,
	 .then = ask_vault},
	{"GET", "/v1/secrets/{secret}", ACCESS_KEY, .work = secret_get,
	 .then = ask_vault},
	{"PUT", "/v1/secrets/{secret}", ACCESS_KEY, BODY_BYTES, SECRET_BODY_MAX,
	 .work = secret_rotate, .then = ask_vault},
	{"DELETE", "/v1/secrets/{secret}", ACCESS_KEY, .work = secret_delete,
	 .then = ask_vault},
	{"POST", "/v1/credential-references", ACCESS_KEY,
	 .work = reference_create},
	{"DELETE", "/v1/credential-references/{secret}", ACCESS_KEY,
	 .work = reference_delete, .then = ask_vault},
	{0},
};
