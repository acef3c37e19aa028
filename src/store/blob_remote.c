/* Blobs that an airlock-store keeps for us. */
#include "base/mem.h"
#include "store/blob.h"
#include "store/helper.h"

#define FIELDS_MAX 512

struct remote_blobs {
	struct blobs base;
	struct helper helper;
	struct buf answer;
};

static struct remote_blobs *self(struct blobs *b)
{
	return CONTAINER_OF(b, struct remote_blobs, base);
}

static int ask(struct blobs *b, enum storage_request type, enum blob_area area,
	       const char *name, struct slice rest, struct err *e)
{
	uint8_t room[FIELDS_MAX];
	struct buf fields = buf_over(room, sizeof(room));

	buf_u8(&fields, (uint8_t)area);
	buf_str8(&fields, slice_str(name));
	REQUIRE(!fields.bad);
	return helper_call(&self(b)->helper, type, buf_slice(&fields), rest,
			   &self(b)->answer, e);
}

static int remote_get(struct blobs *b, enum blob_area area, const char *name,
		      size_t most, struct buf *out, struct err *e)
{
	uint8_t room[sizeof(uint64_t)];
	struct buf rest = buf_over(room, sizeof(room));

	buf_be64(&rest, most);
	if (ask(b, STORAGE_GET, area, name, buf_slice(&rest), e) < 0)
		return -1;
	buf_put(out, slice_head(buf_slice(&self(b)->answer), most));
	REQUIRE(!out->bad);
	return 0;
}

static int remote_put(struct blobs *b, enum blob_area area, const char *name,
		      struct slice content, struct err *e)
{
	return ask(b, STORAGE_PUT, area, name, content, e);
}

static int remote_remove(struct blobs *b, enum blob_area area, const char *name,
			 struct err *e)
{
	return ask(b, STORAGE_REMOVE, area, name, S(""), e);
}

static int remote_list(struct blobs *b, enum blob_area area, blob_visit *visit,
		       void *arg, struct err *e)
{
	if (ask(b, STORAGE_LIST, area, "", S(""), e) < 0)
		return -1;

	/* A visit may call us again. */
	AUTO(buf_fini)
	struct buf all =
		TAKE_LEAVING(self(b)->answer, buf_new(STORAGE_FRAME_MAX));
	for (struct reader r = rd_new(buf_slice(&all)); rd_more(&r);) {
		char name[UINT8_MAX + 1];
		bool is_text = slice_to_str(rd_str8(&r), name, sizeof(name));
		struct blob_listed listed = {name, rd_be64(&r)};

		listed.written_ns = rd_be64(&r);
		if (r.bad || !is_text)
			return err_set(e, ERR_FAILED,
				       "the list from " STORAGE_PROGRAM
				       " is malformed");
		if (visit(arg, &listed, e) < 0)
			return -1;
	}
	return 0;
}

static int remote_sync(struct blobs *b, enum blob_area area, struct err *e)
{
	return ask(b, STORAGE_SYNC, area, "", S(""), e);
}

static int remote_hold(struct blobs *b, enum blob_area area, const char *name,
		       enum blob_hold how, struct err *e)
{
	const uint8_t byte = (uint8_t)how;

	return ask(b, STORAGE_HOLD, area, name, slice_of(&byte, 1), e);
}

/* If this fails, the helper has gone, and so have its holds. */
static void remote_release_all(struct blobs *b)
{
	struct err ignored;

	ask(b, STORAGE_RELEASE_ALL, 0, "", S(""), &ignored);
}

static int remote_tidy(struct blobs *b, uint64_t *freed, struct err *e)
{
	if (ask(b, STORAGE_TIDY, 0, "", S(""), e) < 0)
		return -1;

	struct reader r = rd_new(buf_slice(&self(b)->answer));
	*freed += rd_be64(&r);
	return 0;
}

static void remote_free(struct blobs *b)
{
	helper_stop(&self(b)->helper);
	buf_fini(&self(b)->answer);
	free(self(b));
}

int blobs_open_remote(const char *home, const char *tenant, struct blobs **out,
		      struct err *e)
{
	static const struct blob_ops ops = {
		.get = remote_get,
		.put = remote_put,
		.remove = remote_remove,
		.list = remote_list,
		.sync = remote_sync,
		.hold = remote_hold,
		.release_all = remote_release_all,
		.tidy = remote_tidy,
		.free = remote_free,
	};
	struct helper helper = HELPER_NONE;

	/* It bounds each request, but a hold waits as it would on a file. */
	if (helper_start(&helper, STORAGE_BLOBS, home, tenant, 0, e) < 0) {
		e->code = ERR_FAILED; /* it is not a blob that is missing */
		return -1;
	}

	struct remote_blobs *r = NEW(struct remote_blobs);
	*r = (struct remote_blobs){{&ops}, helper, buf_new(STORAGE_FRAME_MAX)};
	*out = &r->base;
	return 0;
}
