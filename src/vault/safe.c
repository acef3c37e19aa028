#include "vault/safe.h"

#include "base/key_paths.h"
#include "base/mem.h"
#include "base/stores.h"
#include "crypto/aead.h"
#include "crypto/ca.h"
#include "crypto/crypto.h"
#include "vault/master.h"
#include "wire/vault.h"

#define STORE_FILE "store.db"
#define SECRET_CONTEXT "airlock secret 1"
#define CONTEXT_MAX (32 * KIB)

/* Makes the key of an empty store if it is ours to make, and seals a seed. */
static int initialise(struct safe *s, const char *path, bool own_key,
		      struct err *e)
{
	AUTO(secret_freep) struct secret *key = NULL;
	AUTO(buf_fini) struct buf sealed = buf_new(AEAD_SEALED_MAX);
	uint8_t seed[CA_SEED_LEN];

	if (master_key_read(path, &key, e) < 0 &&
	    (e->code != ERR_NOT_FOUND || !own_key ||
	     master_key_create(path, e) < 0 ||
	     master_key_read(path, &key, e) < 0))
		return -1;
	crypto_random(seed, sizeof(seed));
	int result = aead_seal(key, S(SAFE_SEED_CONTEXT),
			       slice_of(seed, sizeof(seed)), &sealed, e);
	explicit_bzero(seed, sizeof(seed));
	if (result < 0)
		return -1;
	return s->store->ops->seed_put(s->store, buf_slice(&sealed), e);
}

static int open_store(struct safe *s, struct err *e)
{
	AUTO(freep) char *file = xasprintf("%s/" STORE_FILE, s->home);
	AUTO(stores_fini) struct stores stores = {0};

	s->store = s->shared;
	if (s->store != NULL)
		return 0;
	if (stores_read(s->home, &stores, e) < 0)
		return -1;
	if (stores.database[0] != '\0')
		return err_set(
			e, ERR_UNAVAILABLE,
			"the secrets have moved; try again in a few seconds");
	return store_open_sqlite(file, &s->store, e);
}

static char *describe_store(const struct safe *s)
{
	return s->shared != NULL ? xstrdup("the secrets in PostgreSQL")
				 : xasprintf("%s/" STORE_FILE, s->home);
}

static int read_seed(struct safe *s, const char *path, bool own_key,
		     struct arena *a, struct slice *sealed, struct err *e)
{
	if (open_store(s, e) < 0)
		return -1;
	if (s->store->ops->seed_get(s->store, a, sealed, e) == 0)
		return 0;
	if (e->code != ERR_NOT_FOUND ||
	    s->store->ops->begin(s->store, STORE_QUIET, e) < 0)
		return -1;

	/* Again: another vault may have come first. */
	int result = s->store->ops->seed_get(s->store, a, sealed, e);
	if (result < 0 && e->code == ERR_NOT_FOUND)
		result = initialise(s, path, own_key, e);
	if (safe_end(s, result, e) < 0)
		return -1;
	return s->store->ops->seed_get(s->store, a, sealed, e);
}

static int read_existing_key(const struct safe *s, const char *path,
			     struct slice seed, struct secret **key,
			     struct err *e)
{
	AUTO(freep) char *store = describe_store(s);

	if (master_key_find(path, S(SAFE_SEED_CONTEXT), seed, key, e) == 0)
		return 0;
	if (e->code != ERR_NOT_FOUND)
		return -1;
	return err_set(e, ERR_NOT_FOUND,
		       "the master key %s is missing, and %s"
		       " cannot be read without it; restore the key, or point "
		       "master_key_file at it",
		       path, store);
}

static int open_with_key(struct safe *s, const char *path, bool own_key,
			 struct err *e)
{
	AUTO(arena_fini) struct arena arena = {0};
	AUTO(freep) char *store = describe_store(s);
	struct slice sealed = {0};

	if (read_seed(s, path, own_key, &arena, &sealed, e) < 0 ||
	    read_existing_key(s, path, sealed, &s->master_key, e) < 0)
		return -1;
	s->ca_seed = aead_open(s->master_key, S(SAFE_SEED_CONTEXT), sealed);
	if (s->ca_seed == NULL)
		return err_set(e, ERR_DENIED,
			       "the master key %s is not the one that sealed %s"
			       "; point master_key_file at that one",
			       path, store);
	return 0;
}

int safe_unlock(struct safe *s, const char *key_file, struct err *e)
{
	AUTO(safe_fini) struct safe fresh = {s->home, s->shared};
	AUTO(freep) char *own = xasprintf("%s/" SAFE_KEY_FILE, s->home);
	bool own_key = key_file[0] == '\0';

	if (open_with_key(&fresh, own_key ? own : key_file, own_key, e) < 0)
		return -1;
	if (!own_key && key_paths_add(s->home, key_file, e) < 0)
		return -1;
	safe_fini(s);
	*s = TAKE_LEAVING(fresh, (struct safe){0});
	return 0;
}

void safe_fini(struct safe *s)
{
	secret_freep(&s->master_key);
	secret_freep(&s->ca_seed);
	if (s->store != s->shared)
		store_freep(&s->store);
	s->store = NULL;
}

/* What we sealed under a key that another vault has retired would be lost. */
static int check_key(const struct safe *s, struct err *e)
{
	AUTO(arena_fini) struct arena arena = {0};
	AUTO(secret_freep) struct secret *seed = NULL;
	struct slice sealed = {0};

	if (s->store->ops->seed_get(s->store, &arena, &sealed, e) < 0)
		return -1;
	seed = aead_open(s->master_key, S(SAFE_SEED_CONTEXT), sealed);
	if (seed == NULL)
		return err_set(
			e, ERR_UNAVAILABLE,
			"the master key has just been changed; try again");
	return 0;
}

int safe_begin(struct safe *s, enum store_voice voice, struct err *e)
{
	if (s->store->ops->begin(s->store, voice, e) < 0)
		return -1;
	return check_key(s, e) < 0 ? safe_end(s, -1, e) : 0;
}

int safe_end(struct safe *s, int result, struct err *e)
{
	return s->store->ops->end(s->store, result, e);
}

/* Every field has a length, so no two rows share a context. */
static bool write_context(struct buf *out, const char *tenant,
			  const struct secret_row *row)
{
	buf_str8(out, S(SECRET_CONTEXT));
	buf_str8(out, slice_str(tenant));
	buf_str8(out, slice_str(row->name));
	buf_str8(out, slice_str(row->id));
	buf_str16(out, slice_str(row->hosts));
	if (slice_str(row->source).len > 0)
		buf_str16(out, slice_str(row->source));
	return !out->bad;
}

struct secret *safe_unseal(const struct safe *s, const char *tenant,
			   const struct secret_row *row)
{
	AUTO(buf_fini) struct buf context = buf_new(CONTEXT_MAX);

	if (!write_context(&context, tenant, row))
		return NULL;
	return aead_open(s->master_key, buf_slice(&context), row->sealed);
}

int safe_put(struct safe *s, const char *tenant, struct secret_row row,
	     struct slice value, struct err *e)
{
	AUTO(buf_fini) struct buf context = buf_new(CONTEXT_MAX);
	AUTO(buf_fini) struct buf sealed = buf_new(AEAD_SEALED_MAX);

	if (!write_context(&context, tenant, &row))
		return err_set(e, ERR_LIMIT, "the secret has too many hosts");
	if (aead_seal(s->master_key, buf_slice(&context), value, &sealed, e) <
	    0)
		return -1;
	row.sealed = buf_slice(&sealed);
	return s->store->ops->secret_put(s->store, tenant, &row, e);
}

bool row_matches(const struct secret_row *row, const char *reference)
{
	return strcmp(row->name, reference) == 0 ||
	       slice_eq_nocase(slice_str(row->id), slice_str(reference));
}

bool row_may_go_to(const struct secret_row *row, const struct host *host)
{
	struct slice rest = slice_str(row->hosts);

	if (rest.len == 0)
		return true;
	while (rest.len > 0)
		if (vault_host_covers(slice_cut(&rest, ','), host))
			return true;
	return false;
}

int safe_get(struct safe *s, const char *tenant, const char *reference,
	     struct entry *out, struct err *e)
{
	char id[VAULT_UUID_LEN + 1];
	const char *key =
		vault_uuid_parse(slice_str(reference), id) ? id : reference;

	if (s->store->ops->secret_get(s->store, tenant, key, &out->arena,
				      &out->row, e) < 0)
		return -1;
	/* An altered index could lead to another row, which is intact. */
	if (out->row != NULL && row_matches(out->row, reference))
		out->value = safe_unseal(s, tenant, out->row);
	return 0;
}

bool entry_has_source(const struct entry *entry)
{
	return entry->row != NULL && entry->value != NULL &&
	       slice_str(entry->row->source).len > 0;
}

void entry_fini(struct entry *entry)
{
	secret_freep(&entry->value);
	entry->row = NULL;
	arena_fini(&entry->arena);
}
