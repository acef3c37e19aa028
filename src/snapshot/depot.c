#include "snapshot/depot.h"

#include <errno.h>

#include "base/home.h"
#include "base/mem.h"
#include "base/stores.h"
#include "crypto/crypto.h"

#define MAGIC "airlock"
#define CONTEXT_MAX 512
#define SEALED_MAX (1024 * MIB)
#define COMPRESSION_LEVEL 1

static const struct {
	uint8_t letter;
	const char *noun;
} kinds[] = {
	[BLOB_MANIFESTS] = {'M', "manifest"},
	[BLOB_CHUNKS] = {'C', "chunk"},
};

int depot_open(struct depot *d, const char *home_path, const char *tenant,
	       struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(stores_fini) struct stores stores = {0};

	d->sealed = buf_new(SEALED_MAX);
	if (vault_name_parse(slice_str(tenant), "tenant", d->tenant, e) < 0 ||
	    home_open_at(home_path, &home, e) < 0 ||
	    stores_read(home.path, &stores, e) < 0)
		return -1;
	if (stores.blobs[0] != '\0')
		return blobs_open_remote(home.path, d->tenant, &d->blobs, e);
	return blobs_open_folder(home.fd, d->tenant, &d->blobs, e);
}

int depot_unlock(struct depot *d, struct slice key, struct err *e)
{
	uint8_t keys[3][AEAD_KEY_LEN];

	if (!crypto_hkdf(key, S("airlock snapshot keys 1"), (uint8_t *)keys,
			 sizeof(keys)))
		return err_crypto(e, "derive the snapshots' keys");
	d->seal_key = secret_new(slice_of(keys[0], AEAD_KEY_LEN));
	d->piece_mac = mac_new(secret_new(slice_of(keys[1], AEAD_KEY_LEN)));
	d->chunk_mac = mac_new(secret_new(slice_of(keys[2], AEAD_KEY_LEN)));
	explicit_bzero(keys, sizeof(keys));
	d->compressor = ZSTD_createCCtx();
	d->expander = ZSTD_createDCtx();
	REQUIRE(d->compressor != NULL && d->expander != NULL);
	return 0;
}

int depot_ask_vault(struct depot *d, const struct vault_access *access,
		    struct err *e)
{
	AUTO(buf_fini) struct buf key = buf_new_wiped(VAULT_SNAPSHOT_KEY_LEN);

	if (vault_wait(access, VAULT_SNAPSHOT_KEY, S(""), &key, e) < 0)
		return -1;
	if (buf_len(&key) != VAULT_SNAPSHOT_KEY_LEN)
		return err_set(e, ERR_FAILED, "the vault's key is malformed");
	return depot_unlock(d, buf_slice(&key), e);
}

void depot_fini(struct depot *d)
{
	if (d->blobs != NULL)
		d->blobs->ops->free(d->blobs);
	secret_free(d->seal_key);
	mac_free(d->piece_mac);
	mac_free(d->chunk_mac);
	ZSTD_freeCCtx(d->compressor);
	ZSTD_freeDCtx(d->expander);
	buf_fini(&d->sealed);
	*d = (struct depot){0};
}

static void write_heading(struct buf *out, enum blob_area area, uint16_t note)
{
	buf_str(out, MAGIC);
	buf_u8(out, kinds[area].letter);
	buf_u8(out, DEPOT_FORMAT);
	buf_be16(out, note);
}

static struct buf context_of(const struct depot *d, enum blob_area area,
			     const char *name, uint16_t note)
{
	struct buf context = buf_new(CONTEXT_MAX);

	write_heading(&context, area, note);
	buf_str8(&context, slice_str(d->tenant));
	buf_str8(&context, slice_str(name));
	REQUIRE(!context.bad);
	return context;
}

int depot_put(struct depot *d, enum blob_area area, const char *name,
	      uint16_t note, struct slice plain, uint64_t *stored,
	      struct err *e)
{
	AUTO(buf_fini) struct buf context = context_of(d, area, name, note);

	buf_clear(&d->sealed);
	write_heading(&d->sealed, area, note);
	if (aead_seal(d->seal_key, buf_slice(&context), plain, &d->sealed, e) <
		    0 ||
	    d->blobs->ops->put(d->blobs, area, name, buf_slice(&d->sealed), e) <
		    0)
		return -1;
	*stored += buf_len(&d->sealed);
	return 0;
}

static int damaged(enum blob_area area, const char *name, struct err *e)
{
	return err_set(e, ERR_INVALID,
		       "%s %s is damaged, or was sealed under another key",
		       kinds[area].noun, name);
}

/* Leaves what follows the heading in d->sealed. */
static int fetch(struct depot *d, enum blob_area area, const char *name,
		 size_t most, uint16_t *note, struct err *e)
{
	buf_clear(&d->sealed);
	if (d->blobs->ops->get(d->blobs, area, name, most, &d->sealed, e) < 0)
		return -1;

	struct reader r = rd_new(buf_slice(&d->sealed));
	struct slice magic = rd_take(&r, strlen(MAGIC));
	uint8_t letter = rd_u8(&r);
	uint8_t format = rd_u8(&r);

	*note = rd_be16(&r);
	if (r.bad || !slice_eq(magic, S(MAGIC)) || letter != kinds[area].letter)
		return damaged(area, name, e);
	if (format != DEPOT_FORMAT) {
		err_fill(
			e, ERR_INVALID,
			"%s %s is of format %u, and this airlock reads format %d",
			kinds[area].noun, name, format, DEPOT_FORMAT);
		e->sys = ENOTSUP;
		return -1;
	}
	buf_consume(&d->sealed, DEPOT_HEADING_LEN);
	return 0;
}

int depot_get(struct depot *d, enum blob_area area, const char *name,
	      struct buf *plain, struct err *e)
{
	/* One byte more than fits, which then fails to open. */
	size_t most = MIN(DEPOT_OVERHEAD + plain->cap + 1, SEALED_MAX);
	uint16_t note = 0;

	if (fetch(d, area, name, most, &note, e) < 0)
		return -1;

	AUTO(buf_fini) struct buf context = context_of(d, area, name, note);
	buf_clear(plain);
	if (!aead_open_into(d->seal_key, buf_slice(&context),
			    buf_slice(&d->sealed), plain))
		return damaged(area, name, e);
	return 0;
}

int depot_peek(struct depot *d, enum blob_area area, const char *name,
	       uint16_t *note, struct err *e)
{
	return fetch(d, area, name, DEPOT_HEADING_LEN, note, e);
}

bool depot_compress(struct depot *d, struct slice s, struct buf *out)
{
	size_t most = ZSTD_compressBound(s.len);
	uint8_t *room = buf_reserve(out, most);

	if (room == NULL)
		return false;

	size_t len = ZSTD_compressCCtx(d->compressor, room, most, s.ptr, s.len,
				       COMPRESSION_LEVEL);
	REQUIRE(!ZSTD_isError(len));
	buf_commit(out, len);
	return true;
}

bool depot_expand(struct depot *d, struct slice s, struct buf *out)
{
	/* Its values for "unknown" and "error" are above any cap. */
	size_t len = ZSTD_getFrameContentSize(s.ptr, s.len);
	uint8_t *room = buf_reserve(out, len);

	if (room == NULL ||
	    ZSTD_decompressDCtx(d->expander, room, len, s.ptr, s.len) != len)
		return false;
	buf_commit(out, len);
	return true;
}

int depot_hold(struct depot *d, enum blob_area area, const char *name,
	       enum blob_hold how, struct err *e)
{
	return d->blobs->ops->hold(d->blobs, area, name, how, e);
}

void *grow_array(void *items, size_t count, size_t size)
{
	bool full = (count & (count - 1)) == 0; /* it doubles */

	return full ? xreallocarray(items, MAX(2 * count, 1), size) : items;
}
