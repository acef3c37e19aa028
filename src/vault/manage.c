#include "vault/manage.h"

#include "audit/secret_use.h"
#include "base/host.h"
#include "base/text.h"
#include "crypto/crypto.h"
#include "vault/prefix.h"

#define HOSTS_TEXT_MAX ((size_t)VAULT_HOSTS_MAX * (HOST_NAME_LEN + 1))
#define SOURCE_TEXT_MAX (8 * KIB)

struct set_request {
	char name[VAULT_NAME_LEN + 1];
	char id[VAULT_UUID_LEN + 1]; /* empty if not given */
	struct slice value;
	const char *hosts;  /* likewise */
	const char *source; /* if the value is a recipe */
};

static int read_hosts(struct reader *r, struct arena *a, const char **out,
		      struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(HOSTS_TEXT_MAX);

	for (size_t n = 0; rd_more(r); n++) {
		struct host host;

		if (n == VAULT_HOSTS_MAX)
			return err_set(e, ERR_LIMIT,
				       "a secret is bound to at most %d hosts",
				       VAULT_HOSTS_MAX);
		if (!vault_host_parse(rd_str8(r), &host))
			return err_set(e, ERR_INVALID,
				       "a secret is bound to NAME or *.NAME");
		buf_str(&text, n > 0 ? "," : "");
		buf_str(&text, host.text);
	}
	*out = arena_str(a, buf_slice(&text));
	return 0;
}

static int read_set(struct reader *r, struct arena *a, struct set_request *out,
		    struct err *e)
{
	struct slice name = rd_str8(r);
	struct slice id = rd_str8(r);

	out->value = rd_str32(r);
	if (r->bad)
		return err_set(e, ERR_INVALID, "malformed request");
	if (vault_name_parse(name, "secret", out->name, e) < 0)
		return -1;
	if (id.len > 0 && !vault_uuid_parse(id, out->id))
		return err_set(e, ERR_INVALID, "a secret's id must be a UUID");
	if (out->value.len == 0 || out->value.len > SECRET_LEN_MAX)
		return err_set(e, ERR_INVALID, "a secret is 1 to %zu bytes",
			       SECRET_LEN_MAX);
	return read_hosts(r, a, &out->hosts, e);
}

/* Version 4 (RFC 9562, section 5.4). */
static const char *new_uuid(struct arena *a)
{
	static const size_t groups[] = {4, 2, 2, 2, 6};
	uint8_t bytes[16], room[VAULT_UUID_LEN];
	struct buf text = buf_over(room, sizeof(room));

	crypto_random(bytes, sizeof(bytes));
	bytes[6] = (bytes[6] & 0x0f) | 0x40;
	bytes[8] = (bytes[8] & 0x3f) | 0x80;

	struct reader r = rd_new(slice_of(bytes, sizeof(bytes)));
	for (size_t i = 0; i < ARRAY_LEN(groups); i++) {
		buf_str(&text, i > 0 ? "-" : "");
		text_hex(&text, rd_take(&r, groups[i]));
	}
	return arena_str(a, buf_slice(&text));
}

/* The row to store: what was asked for, else what was there, else defaults. */
static struct secret_row *merge(const struct set_request *req,
				struct secret_row *old, struct arena *a)
{
	struct secret_row *row = arena_alloc(a, 1, sizeof(*row));

	row->name =
		old != NULL ? old->name : arena_str(a, slice_str(req->name));
	if (req->id[0] != '\0')
		row->id = arena_str(a, slice_str(req->id));
	else
		row->id = old != NULL ? old->id : new_uuid(a);
	row->hosts =
		req->hosts[0] == '\0' && old != NULL ? old->hosts : req->hosts;
	row->source = req->source;
	row->next = old;
	return row;
}

static int check_id_is_free(struct safe *s, const char *tenant,
			    const struct secret_row *row, struct err *e)
{
	AUTO(entry_fini) struct entry holder = {0};

	if (safe_get(s, tenant, row->id, &holder, e) < 0)
		return -1;
	if (holder.row != NULL && strcmp(holder.row->name, row->name) != 0)
		return err_set(e, ERR_DENIED, "secret %s already has id %s",
			       holder.row->name, row->id);
	return 0;
}

static int store(struct safe *s, const char *tenant,
		 const struct set_request *req, struct entry *changed,
		 struct err *e)
{
	/* Keeping its id and hosts would seal whatever was done to them. */
	if (changed->row != NULL && changed->value == NULL)
		return err_set(e, ERR_FAILED,
			       "secret %s is damaged: its record has been "
			       "altered; run airlock secret rm %s first",
			       req->name, req->name);
	changed->row = merge(req, changed->row, &changed->arena);
	if (check_id_is_free(s, tenant, changed->row, e) < 0)
		return -1;
	return safe_put(s, tenant, *changed->row, req->value, e);
}

/* For a request that may make a secret, whose name must not be an id. */
static int find_by_name(struct safe *s, const char *tenant, const char *name,
			struct entry *out, struct err *e)
{
	char checked[VAULT_NAME_LEN + 1];

	if (vault_secret_name_parse(slice_str(name), checked, e) < 0)
		return -1;
	return safe_get(s, tenant, checked, out, e);
}

static int find_existing(struct safe *s, const char *tenant,
			 const char *reference, struct entry *out,
			 struct err *e)
{
	if (safe_get(s, tenant, reference, out, e) < 0)
		return -1;
	if (out->row == NULL)
		return err_set(e, ERR_NOT_FOUND,
			       "there is no secret %s; see airlock secret list",
			       reference);
	return 0;
}

int manage_set(struct safe *s, const char *tenant, struct reader *fields,
	       struct entry *changed, struct err *e)
{
	struct set_request req = {0};

	if (read_set(fields, &changed->arena, &req, e) < 0 ||
	    find_by_name(s, tenant, req.name, changed, e) < 0)
		return -1;
	return store(s, tenant, &req, changed, e);
}

/* Checks the recipe that the request has for a value, and describes it. */
static int read_source(struct safe *s, const char *tenant, bool by_tenant,
		       struct set_request *req, struct arena *arena,
		       struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(SOURCE_TEXT_MAX);
	AUTO(entry_fini) struct entry login = {0};
	struct admitted a;

	if (prefix_admit(s, tenant, req->value, &a, e) < 0)
		return -1;
	if (a.recipe.by_tenant != by_tenant)
		return err_set(e, ERR_INVALID, "malformed request");
	if (a.login[0] != '\0' && strcmp(tenant, VAULT_LOGINS) == 0)
		return err_set(e, ERR_INVALID, "a login cannot need a login");
	if (a.login[0] != '\0' && prefix_login(s, &a, &login, e) < 0)
		return -1;
	source_describe(&a.source, &text);
	if (text.bad)
		return err_set(e, ERR_INVALID, "the source is too long");
	req->source = arena_str(arena, buf_slice(&text));
	return 0;
}

int manage_set_source(struct safe *s, const char *tenant, struct reader *fields,
		      struct entry *changed, struct err *e)
{
	struct set_request req = {0};

	if (read_set(fields, &changed->arena, &req, e) < 0 ||
	    read_source(s, tenant, false, &req, &changed->arena, e) < 0 ||
	    find_by_name(s, tenant, req.name, changed, e) < 0)
		return -1;
	return store(s, tenant, &req, changed, e);
}

static int check_room(struct safe *s, const char *tenant, uint32_t most,
		      struct err *e)
{
	AUTO(arena_fini) struct arena arena = {0};
	struct secret_row *row = NULL;
	uint32_t count = 0;

	if (s->store->ops->secret_list(s->store, tenant, &arena, &row, e) < 0)
		return -1;
	for (; row != NULL; row = row->next)
		count++;
	if (count >= most)
		return err_set(e, ERR_LIMIT, "the tenant has %u secrets",
			       count);
	return 0;
}

static int create(struct safe *s, const char *tenant, uint32_t most,
		  const struct set_request *req, struct entry *changed,
		  struct err *e)
{
	if (changed->row != NULL)
		return err_set(e, ERR_DENIED, "secret %s exists", req->name);
	if (check_room(s, tenant, most, e) < 0)
		return -1;
	return store(s, tenant, req, changed, e);
}

int manage_create(struct safe *s, const char *tenant, struct reader *fields,
		  struct entry *changed, struct err *e)
{
	uint32_t most = rd_be32(fields);
	struct set_request req = {0};

	if (read_set(fields, &changed->arena, &req, e) < 0 ||
	    find_by_name(s, tenant, req.name, changed, e) < 0)
		return -1;
	return create(s, tenant, most, &req, changed, e);
}

/* ERR_DENIED is kept for a name that is in use. */
static int read_tenants_source(struct safe *s, const char *tenant,
			       struct reader *fields, struct set_request *req,
			       struct arena *a, struct err *e)
{
	if (read_set(fields, a, req, e) < 0)
		return -1;
	if (read_source(s, tenant, true, req, a, e) == 0)
		return 0;
	if (e->code == ERR_DENIED)
		e->code = ERR_INVALID;
	return -1;
}

int manage_create_source(struct safe *s, const char *tenant,
			 struct reader *fields, struct entry *changed,
			 struct err *e)
{
	uint32_t most = rd_be32(fields);
	struct set_request req = {0};

	if (read_tenants_source(s, tenant, fields, &req, &changed->arena, e) <
		    0 ||
	    find_by_name(s, tenant, req.name, changed, e) < 0)
		return -1;
	if (slice_starts(slice_str(req.name), S(VAULT_REFERENCE_PREFIX)) &&
	    entry_has_source(changed) && req.hosts[0] == '\0' &&
	    secret_equal(changed->value, req.value))
		return 0;
	return create(s, tenant, most, &req, changed, e);
}

int manage_rotate(struct safe *s, const char *tenant, struct reader *fields,
		  struct entry *changed, struct err *e)
{
	struct set_request req = {0};

	if (read_set(fields, &changed->arena, &req, e) < 0 ||
	    find_existing(s, tenant, req.name, changed, e) < 0)
		return -1;
	return store(s, tenant, &req, changed, e);
}

int manage_rotate_source(struct safe *s, const char *tenant,
			 struct reader *fields, struct entry *changed,
			 struct err *e)
{
	struct set_request req = {0};

	if (read_tenants_source(s, tenant, fields, &req, &changed->arena, e) <
		    0 ||
	    find_existing(s, tenant, req.name, changed, e) < 0)
		return -1;
	return store(s, tenant, &req, changed, e);
}

int manage_find(struct safe *s, const char *tenant, struct slice reference,
		struct entry *out, struct err *e)
{
	char checked[VAULT_NAME_LEN + 1];

	if (vault_name_parse(reference, "secret", checked, e) < 0)
		return -1;
	return find_existing(s, tenant, checked, out, e);
}

int manage_remove(struct safe *s, const char *tenant, struct reader *fields,
		  struct entry *changed, struct err *e)
{
	struct slice reference = rd_str8(fields);

	if (!rd_done(fields))
		return err_set(e, ERR_INVALID, "malformed request");
	if (manage_find(s, tenant, reference, changed, e) < 0)
		return -1;
	if (s->store->ops->secret_delete(s->store, tenant, changed->row->name,
					 e) < 0)
		return -1;
	secret_use_forget(s->home, tenant, changed->row->name);
	secret_use_forget(s->home, tenant, changed->row->id);
	return 0;
}

void manage_describe(const struct secret_row *row, bool damaged,
		     struct buf *out)
{
	/* Only a damaged row is long enough to be cut. */
	buf_str8(out, slice_head(slice_str(row->name), VAULT_NAME_LEN));
	buf_str8(out, slice_head(slice_str(row->id), VAULT_UUID_LEN));
	buf_str16(out, slice_head(slice_str(row->hosts), HOSTS_TEXT_MAX));
	buf_u8(out, damaged);
	buf_str16(out, slice_head(slice_str(row->source), SOURCE_TEXT_MAX));
}

int manage_list(struct safe *s, const char *tenant, struct buf *out,
		struct err *e)
{
	AUTO(arena_fini) struct arena arena = {0};
	struct secret_row *row = NULL;

	if (s->store->ops->secret_list(s->store, tenant, &arena, &row, e) < 0)
		return -1;
	for (; row != NULL; row = row->next) {
		AUTO(secret_freep)
		struct secret *value = safe_unseal(s, tenant, row);

		manage_describe(row, value == NULL, out);
	}
	if (out->bad)
		return err_set(e, ERR_LIMIT, "too many secrets to list");
	return 0;
}
