/*
 * A tenant's secrets. A value goes from the request's body to the vault,
 * through memory that is wiped, and never comes back. No error quotes the body,
 * and no route here is keyed, so nothing of it reaches server.db.
 */
#include <malloc.h>

#include "audit/secret_use.h"
#include "base/mem.h"
#include "crypto/secret.h"
#include "sandbox/vault.h"
#include "server/admin/quota.h"
#include "server/admin/secrets.h"
#include "server/field.h"
#include "wire/recipe.h"

#define SECRET_BODY_MAX (128 * KIB) /* a value may be all \u escapes */
#define REQUEST_ID_MAX 256
#define REFERENCE_DIGITS 32

/* A call's state: what to ask the vault, and what to make of its answer. */
struct inquiry {
	struct call *call;
	uint8_t type;
	struct slice fields;
	int (*answer)(struct inquiry *q, struct reader *rows);
	const char *reference;
	bool is_reference; /* it makes one of SPACE's */
	const char *user;  /* a sandbox whose policy has the reference */
	int (*next)(struct call *c); /* makes a further inquiry */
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

static bool creates(const struct inquiry *q)
{
	return q->type == VAULT_CREATE || q->type == VAULT_CREATE_SOURCE;
}

static bool names_source(const struct inquiry *q)
{
	return q->type == VAULT_CREATE_SOURCE || q->type == VAULT_ROTATE_SOURCE;
}

static void explain(struct inquiry *q, const struct err *e)
{
	struct call *c = q->call;

	if (e->code == ERR_NOT_FOUND && q->reference != NULL) {
		(void)refuse_missing(c);
	} else if (e->code == ERR_LIMIT && creates(q)) {
		quota_refuse(c, QUOTA_SECRETS, q->quota);
	} else if (e->code == ERR_INVALID && names_source(q)) {
		call_refuse(c, API_FORBIDDEN, "%s", e->text);
	} else if (e->code == ERR_DENIED && q->is_reference) {
		call_refuse(c, API_IDEMPOTENCY_CONFLICT,
			    "that request_id was used for another secret_arn");
	} else if (e->code == ERR_DENIED && creates(q)) {
		call_refuse(c, API_CONFLICT,
			    "%s; rotate it with PUT /v1/secrets/NAME", e->text);
	} else {
		c->error = *e;
		call_break(c);
	}
}

static void ask_vault(struct call *c);

static void on_answer(void *owner, struct vault_answer *a)
{
	struct inquiry *q = owner;
	struct reader rows = rd_new(a->body);

	if (a->error != NULL)
		explain(q, a->error);
	else
		q->answer(q, &rows);
	vault_call_free(TAKE(q->vault));
	if (q->next != NULL)
		call_continue(q->call, q->next, ask_vault);
	else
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

	/* A key may be older than that name's meaning. */
	if (strcmp(access.tenant, VAULT_LOGINS) == 0) {
		call_refuse(c, API_FORBIDDEN,
			    "this tenant's secrets are the operator's logins");
		return;
	}
	call_hold(c, &events, q);
	q->vault = vault_request(c->server->loop, &access, q->type, q->fields,
				 (struct vault_handler){on_answer, q});
}

/* The operator's paths and commands are not the tenant's to know. */
static json_t *describe_source(struct slice text)
{
	struct slice rest = text, kind = slice_cut(&rest, ':');

	if (slice_eq(kind, S("file")) || slice_eq(kind, S("command")))
		return json_bytes(kind);
	return json_bytes(text);
}

/* A policy may give either of its references. */
static json_t *describe_use(const struct call *c,
			    const struct vault_listed *row)
{
	int home = c->server->settings->home.fd;
	int64_t by_name = secret_use_last(home, c->principal.tenant, row->name);
	int64_t by_id = secret_use_last(home, c->principal.tenant, row->id);

	return json_time(MAX(by_name, by_id));
}

static json_t *describe(const struct call *c, const struct vault_listed *row)
{
	json_t *hosts = json_array();

	for (struct slice rest = row->hosts; rest.len > 0;)
		json_array_append_new(hosts, json_bytes(slice_cut(&rest, ',')));
	return json_pack(
		"{so so so sb so so*}", "id", json_bytes(row->id), "name",
		json_bytes(row->name), "hosts", hosts, "damaged", row->damaged,
		"last_used_at", describe_use(c, row), "source",
		row->source.len > 0 ? describe_source(row->source) : NULL);
}

/* The vault lists by name. */
static int answer_page(struct inquiry *q, struct reader *rows)
{
	struct vault_listed row;

	while (vault_next_listed(rows, &row)) {
		const char *name = arena_str(&q->call->arena, row.name);

		if ((q->page.after == NULL ||
		     strcmp(name, q->page.after) > 0) &&
		    !page_add(q->call, &q->page, name, describe(q->call, &row)))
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
			return call_answer(q->call, creates(q) ? 201 : 200,
					   describe(q->call, &row));
	return refuse_missing(q->call);
}

static int answer_reference(struct inquiry *q, struct reader *rows)
{
	struct vault_listed row;

	if (!vault_next_listed(rows, &row))
		return refuse_missing(q->call);
	return call_answer(q->call, 201,
			   json_pack("{so}", "credential_reference_id",
				     json_bytes(row.id)));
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
static int check_members(struct call *c, json_t *body, bool is_new)
{
	size_t known = !!json_object_get(body, "value") +
		       (size_t) !!json_object_get(body, "hosts") +
		       (size_t) !!json_object_get(body, "from") +
		       (size_t) !!json_object_get(body, "type");

	if (is_new)
		known += !!json_object_get(body, "name") +
			 (size_t) !!json_object_get(body, "id");
	if (known == json_object_size(body))
		return 0;
	return call_fail(c, API_SHAPE,
			 "the body may have only %sfrom, type, value and hosts",
			 is_new ? "name, id, " : "");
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

/* Takes a reference if type is NULL, and else a document. */
static int put_source(struct inquiry *q, const char *field, const char *type,
		      struct slice text, struct buf *fields)
{
	AUTO(buf_fini) struct buf source = buf_new_wiped(SOURCE_MAX);
	AUTO(buf_fini) struct buf recipe = buf_new_wiped(SECRET_LEN_MAX);
	struct call *c = q->call;

	if (type != NULL ? source_from_document(slice_str(type), text, &source,
						&c->error) < 0
			 : source_from_reference(text, &source, &c->error) < 0)
		return call_fail_field(c, API_INVALID, field, "%s",
				       c->error.text);
	recipe_write(&(struct recipe){.by_tenant = true,
				      .source = buf_slice(&source)},
		     &recipe);
	if (recipe.bad)
		return call_fail_field(c, API_INVALID, field, "%s is too long",
				       field);
	q->type = creates(q) ? VAULT_CREATE_SOURCE : VAULT_ROTATE_SOURCE;
	buf_str32(fields, buf_slice(&recipe));
	return 0;
}

static int put_value(struct inquiry *q, json_t *body, struct buf *fields)
{
	const char *from = NULL, *type = NULL, *value = NULL;
	struct call *c = q->call;

	if (field_string(c, FIELD("from", .in = body), &from) < 0 ||
	    field_string(c, FIELD("type", .in = body), &type) < 0 ||
	    field_string(c,
			 FIELD("value", from == NULL, 1, SECRET_LEN_MAX, body),
			 &value) < 0)
		return -1;
	if (from != NULL && (value != NULL || type != NULL))
		return call_fail_field(
			c, API_SHAPE, "from",
			"from takes the place of value and type");
	if (type != NULL && !source_has_type(slice_str(type)))
		return call_fail_field(c, API_INVALID, "type",
				       "type must be oauth2 or github-app");
	if (from != NULL)
		return put_source(q, "from", NULL, slice_str(from), fields);
	if (type != NULL)
		return put_source(q, "value", type, slice_str(value), fields);
	buf_str32(fields, slice_str(value));
	return 0;
}

/* Ends the request. A rotation keeps the hosts or replaces them with some. */
static int put_value_and_hosts(struct inquiry *q, json_t *body,
			       struct buf *fields)
{
	struct call *c = q->call;
	struct strings hosts = {0};

	if (put_value(q, body, fields) < 0 ||
	    field_strings(
		    c,
		    FIELD("hosts", false, !creates(q), VAULT_HOSTS_MAX, body),
		    &hosts) < 0)
		return -1;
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

/* Only one of SPACE's is held by a policy. Any other can always be revoked. */
static int delete_unless_held(struct inquiry *q, struct reader *rows)
{
	struct vault_listed row;

	while (vault_next_listed(rows, &row))
		if (slice_eq_nocase(row.id, slice_str(q->reference)) &&
		    slice_starts(row.name, S(VAULT_REFERENCE_PREFIX)) &&
		    row.source.len > 0)
			return call_fail(
				q->call, API_PRECONDITION,
				"the policy of %s refers to it; change that, or revoke it with DELETE /v1/secrets/ID",
				q->user);
	q->next = secret_delete;
	return 0;
}

static int reference_delete(struct call *c)
{
	const char *id = NULL, *user = NULL;
	char uuid[VAULT_UUID_LEN + 1];

	if (call_id(c, "secret", "", &id) < 0)
		return -1;
	if (vault_uuid_parse(slice_str(id), uuid) &&
	    sandbox_id_of_reference(c->db, c->principal.tenant, uuid, &c->arena,
				    &user, &c->error) < 0)
		return -1;
	if (user == NULL)
		return secret_delete(c);

	struct inquiry *q = inquiry_new(c, VAULT_LIST, delete_unless_held);

	q->user = user;
	return read_reference(q);
}

static int read_new_reference(struct call *c, json_t *body,
			      const char **request_id, const char **arn)
{
	if (!slice_eq(json_slice(json_object_get(body, "provider")),
		      S("aws_secrets_manager")))
		return call_fail_field(
			c, API_SHAPE, "provider",
			"provider must be aws_secrets_manager; for a value or another source, use POST /v1/secrets");
	if (field_string(c, FIELD("request_id", true, 1, REQUEST_ID_MAX, body),
			 request_id) < 0 ||
	    field_string(c, FIELD("secret_arn", true, .in = body), arn) < 0)
		return -1;
	if (json_object_size(body) != 3)
		return call_fail(
			c, API_SHAPE,
			"the body may have only provider, request_id and secret_arn");
	return 0;
}

/* It is a secret that is named after its request, so a repeat finds it. */
static int reference_create(struct call *c)
{
	struct inquiry *q =
		inquiry_new(c, VAULT_CREATE_SOURCE, answer_reference);
	AUTO(buf_fini) struct buf fields = buf_new_wiped(VAULT_REQUEST_MAX);
	AUTO(json_freep) json_t *body = NULL;
	const char *request_id = NULL, *arn = NULL;
	struct arena *a = &c->arena;
	char id[ID_SIZE];

	if (parse_body(c, &body) < 0 ||
	    read_new_reference(c, body, &request_id, &arn) < 0 ||
	    quota_of_objects(c, QUOTA_SECRETS, &q->quota) < 0)
		return -1;

	struct slice hash = slice_str(hash_text(a, slice_str(request_id)));

	id_new("", id);
	buf_be32(&fields, (uint32_t)q->quota);
	buf_str8(&fields, arena_join(a, S(VAULT_REFERENCE_PREFIX),
				     slice_head(hash, REFERENCE_DIGITS)));
	buf_str8(&fields, slice_str(id));
	if (put_source(q, "secret_arn", NULL,
		       arena_join(a, S("aws-secrets-manager:"), slice_str(arn)),
		       &fields) < 0)
		return -1;
	q->is_reference = true;
	q->fields = arena_copy(a, buf_slice(&fields));
	return 0;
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
	{"POST", "/v1/credential-references", ACCESS_KEY, BODY_BYTES,
	 SECRET_BODY_MAX, .work = reference_create, .then = ask_vault},
	{"DELETE", "/v1/credential-references/{secret}", ACCESS_KEY,
	 .work = reference_delete, .then = ask_vault},
	{0},
};
