#include "vault/rekey.h"

#include <unistd.h>

#include "base/log.h"
#include "base/mem.h"
#include "crypto/aead.h"
#include "vault/master.h"
#include "wire/vault.h"

struct move {
	const struct safe *from;
	struct safe to; /* borrows all that it points to */
	uint32_t damaged;
};

/* A damaged row is left as it is: sealing it again would vouch for it. */
static int move_row(void *owner, const char *tenant,
		    const struct secret_row *row, struct err *e)
{
	struct move *m = owner;
	AUTO(secret_freep)
	struct secret *value = safe_unseal(m->from, tenant, row);

	if (value != NULL)
		return safe_put(&m->to, tenant, *row, secret_expose(value), e);
	m->damaged++;
	return 0;
}

static int reseal(struct safe *s, struct secret *key, uint32_t *damaged,
		  struct err *e)
{
	AUTO(buf_fini) struct buf seed = buf_new(AEAD_SEALED_MAX);
	struct move m = {s, *s};

	m.to.master_key = key;
	if (aead_seal(key, S(SAFE_SEED_CONTEXT), secret_expose(s->ca_seed),
		      &seed, e) < 0 ||
	    s->store->ops->reseal(s->store, buf_slice(&seed), move_row, &m, e) <
		    0)
		return -1;
	secret_free(s->master_key);
	s->master_key = secret_new(secret_expose(key));
	*damaged = m.damaged;
	return 0;
}

static int rotate(struct safe *s, const char *path, bool keep_old,
		  struct buf *answer, struct err *e)
{
	AUTO(master_file_close) struct master_file file = {.fd = -1};
	uint32_t damaged = 0;

	if (master_file_open(path, &file, e) < 0)
		return -1;
	bool is_newest =
		secret_equal(s->master_key, secret_expose(file.newest));
	bool needs_key = is_newest && file.nkeys == 1;
	bool is_sealed = is_newest && file.nkeys > 1;

	if (is_sealed && keep_old)
		return err_set(
			e, ERR_INVALID,
			"the secrets are already sealed under the last key in %s; drop the older ones before rotating again",
			path);
	if (needs_key && s->shared != NULL)
		return err_set(
			e, ERR_INVALID,
			"other nodes may share the database, and would lack a key made here: add a new key as the last line of %s on every node, and run this again",
			path);
	if (!file.writable && (needs_key || !keep_old))
		return err_set(
			e, ERR_DENIED,
			"%s is read-only: add a new key as its last line, run this with --keep-old, and then remove the old line",
			path);
	if ((needs_key && master_file_add(&file, e) < 0) ||
	    (!is_sealed && reseal(s, file.newest, &damaged, e) < 0))
		return -1;
	if (!keep_old && master_file_drop_old(&file, e) < 0)
		return err_wrap(
			e,
			"the new key is in use, but the old one may still be in its file");
	buf_u8(answer, !is_sealed);
	buf_be32(answer, damaged);
	return 0;
}

int rekey(struct safe *s, const char *key_file, bool keep_old,
	  struct buf *answer, struct err *e)
{
	AUTO(freep) char *own = xasprintf("%s/" SAFE_KEY_FILE, s->home);
	struct err why;

	/* Another client may have shown another file since. */
	if (safe_unlock(s, key_file, e) < 0)
		return -1;
	if (rotate(s, key_file[0] != '\0' ? key_file : own, keep_old, answer,
		   e) == 0)
		return 0;
	/*
	 * A commit that fails may yet have happened, and only the store knows.
	 * What we went on to seal under the wrong key would be lost.
	 */
	if (safe_unlock(s, key_file, &why) < 0) {
		log_say("%s; and then: %s", e->text, why.text);
		_exit(1);
	}
	return -1;
}
