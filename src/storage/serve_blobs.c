/* Keeps one tenant's blobs in S3 for an airlock-snapshot. */
#include "base/home.h"
#include "storage/blob_s3.h"
#include "storage/serve.h"
#include "wire/storage.h"

struct session {
	const char *home, *tenant;
	struct blobs *blobs; /* from the first request on */
};

static int open_blobs(struct session *s, struct err *e)
{
	AUTO(stores_fini) struct stores stores = {0};
	AUTO(home_close) struct home home = {.fd = -1};

	if (home_open_at(s->home, &home, e) == 0 &&
	    stores_read(home.path, &stores, e) == 0 &&
	    blobs_open_s3(home.fd, &stores, s->tenant, &s->blobs, e) == 0)
		return 0;
	e->code = ERR_FAILED; /* no blob is missing or damaged */
	return -1;
}

static int on_listed(void *arg, const struct blob_listed *b, struct err *e)
{
	struct buf *out = arg;

	buf_str8(out, slice_str(b->name));
	buf_be64(out, b->size);
	buf_be64(out, b->written_ns);
	return out->bad ? err_set(e, ERR_FAILED, "too many blobs to list") : 0;
}

static int get(struct blobs *b, enum blob_area area, const char *name,
	       struct reader *fields, struct buf *answer, struct err *e)
{
	uint64_t most = rd_be64(fields);

	if (!rd_done(fields) || most > answer->cap)
		return err_malformed(e);
	return b->ops->get(b, area, name, most, answer, e);
}

static int hold(struct blobs *b, enum blob_area area, const char *name,
		struct reader *fields, struct err *e)
{
	uint8_t how = rd_u8(fields);

	if (!rd_done(fields) || how > BLOB_TRY_OWN)
		return err_malformed(e);
	return b->ops->hold(b, area, name, how, e);
}

static int tidy(struct blobs *b, struct buf *answer, struct err *e)
{
	uint64_t freed = 0;
	int result = b->ops->tidy(b, &freed, e);

	buf_be64(answer, freed);
	return result;
}

static int on_request(void *owner, int type, struct reader *fields,
		      struct buf *answer, struct err *e)
{
	struct session *s = owner;
	uint8_t area = rd_u8(fields);
	char name[UINT8_MAX + 1];

	if (!slice_to_str(rd_str8(fields), name, sizeof(name)) || fields->bad ||
	    area >= BLOB_AREAS)
		return err_malformed(e);
	if (s->blobs == NULL && open_blobs(s, e) < 0)
		return -1;

	struct blobs *b = s->blobs;
	switch (type) {
	case STORAGE_GET:
		return get(b, area, name, fields, answer, e);
	case STORAGE_PUT:
		return b->ops->put(b, area, name, rd_rest(fields), e);
	case STORAGE_REMOVE:
		return b->ops->remove(b, area, name, e);
	case STORAGE_LIST:
		return b->ops->list(b, area, on_listed, answer, e);
	case STORAGE_SYNC:
		return b->ops->sync(b, area, e);
	case STORAGE_HOLD:
		return hold(b, area, name, fields, e);
	case STORAGE_RELEASE_ALL:
		b->ops->release_all(b);
		return 0;
	case STORAGE_TIDY:
		return tidy(b, answer, e);
	default:
		return err_malformed(e);
	}
}

int serve_blobs(const char *home, const char *tenant)
{
	struct session s = {home, tenant};
	int status = serve_requests(on_request, &s);

	blobs_freep(&s.blobs);
	return status;
}
