#include "storage/blob_s3.h"

#include "base/mem.h"
#include "base/text.h"
#include "storage/holds.h"
#include "storage/s3_client.h"
#include "storage/s3_xml.h"

#define PAGE_MAX (8 * MIB) /* of 1,000 keys */
#define PAGES_MAX 100000
#define TOKEN_MAX (4 * KIB)
#define SMALL_ANSWER_MAX (64 * KIB)

struct s3_blobs {
	struct blobs base;
	struct s3_client *client;
	struct blobs *holds;
	char *areas[BLOB_AREAS]; /* the start of their keys */
};

static struct s3_blobs *self(struct blobs *b)
{
	return CONTAINER_OF(b, struct s3_blobs, base);
}

static int call(struct blobs *b, enum blob_area area, const char *name,
		struct s3_request q, struct buf *out, struct err *e)
{
	AUTO(freep) char *key = xasprintf("%s%s", self(b)->areas[area], name);

	if (!s3_name_ok(slice_str(name)))
		return err_set(e, ERR_FAILED, "a blob's name is malformed");
	q.target = key;
	return s3_call(self(b)->client, &q, out, e);
}

static int s3_get(struct blobs *b, enum blob_area area, const char *name,
		  size_t most, struct buf *out, struct err *e)
{
	struct s3_request q = {"GET", .most = most, .is_range = true};

	return call(b, area, name, q, out, e);
}

/* An object is durable once it is acknowledged; but our holds may have lapsed.
 */
static int s3_sync(struct blobs *b, enum blob_area area, struct err *e)
{
	return self(b)->holds->ops->sync(self(b)->holds, area, e);
}

static int change(struct blobs *b, const char *method, enum blob_area area,
		  const char *name, struct slice content, struct err *e)
{
	AUTO(buf_fini) struct buf ignored = buf_new(SMALL_ANSWER_MAX);
	struct s3_request q = {method, .body = content,
			       .most = SMALL_ANSWER_MAX};

	return s3_sync(b, area, e) < 0 ? -1
				       : call(b, area, name, q, &ignored, e);
}

static int s3_put(struct blobs *b, enum blob_area area, const char *name,
		  struct slice content, struct err *e)
{
	return change(b, "PUT", area, name, content, e);
}

static int s3_remove(struct blobs *b, enum blob_area area, const char *name,
		     struct err *e)
{
	if (change(b, "DELETE", area, name, S(""), e) < 0 &&
	    e->code != ERR_NOT_FOUND)
		return -1;
	return 0;
}

static int get_page(struct blobs *b, struct slice prefix, struct slice token,
		    struct buf *page, struct err *e)
{
	AUTO(buf_fini) struct buf target = buf_new(4 * TOKEN_MAX);

	buf_str(&target, "?list-type=2&prefix=");
	text_percent(&target, prefix);
	if (token.len > 0) {
		buf_str(&target, "&continuation-token=");
		text_percent(&target, token);
	}
	buf_u8(&target, '\0');
	REQUIRE(!target.bad);

	struct s3_request q = {"GET", (const char *)buf_slice(&target).ptr,
			       .most = PAGE_MAX};
	return s3_call(self(b)->client, &q, page, e);
}

static int s3_list(struct blobs *b, enum blob_area area, blob_visit *visit,
		   void *arg, struct err *e)
{
	AUTO(buf_fini) struct buf token = buf_new(TOKEN_MAX);
	struct slice prefix = slice_str(self(b)->areas[area]);

	for (size_t pages = 0; pages < PAGES_MAX; pages++) {
		AUTO(buf_fini) struct buf page = buf_new(PAGE_MAX);

		if (get_page(b, prefix, buf_slice(&token), &page, e) < 0 ||
		    s3_read_page(buf_slice(&page), prefix, visit, arg, &token,
				 e) < 0)
			return -1;
		if (buf_len(&token) == 0)
			return 0;
	}
	return err_set(e, ERR_FAILED, "S3's list of objects has no end");
}

static int s3_hold(struct blobs *b, enum blob_area area, const char *name,
		   enum blob_hold how, struct err *e)
{
	return self(b)->holds->ops->hold(self(b)->holds, area, name, how, e);
}

static void s3_release_all(struct blobs *b)
{
	self(b)->holds->ops->release_all(self(b)->holds);
}

static int s3_tidy(struct blobs *b, uint64_t *freed, struct err *e)
{
	return self(b)->holds->ops->tidy(self(b)->holds, freed, e);
}

static void s3_free(struct blobs *b)
{
	struct s3_blobs *s = self(b);

	s->holds->ops->free(s->holds);
	s3_client_freep(&s->client);
	for (size_t i = 0; i < BLOB_AREAS; i++)
		free(s->areas[i]);
	free(s);
}

int blobs_open_s3(int home, const struct stores *stores, const char *tenant,
		  struct blobs **out, struct err *e)
{
	static const struct blob_ops ops = {
		.get = s3_get,
		.put = s3_put,
		.remove = s3_remove,
		.list = s3_list,
		.sync = s3_sync,
		.hold = s3_hold,
		.release_all = s3_release_all,
		.tidy = s3_tidy,
		.free = s3_free,
	};
	AUTO(s3_client_freep) struct s3_client *client = NULL;
	struct blobs *holds = NULL;

	if (!s3_name_ok(slice_str(tenant)))
		return err_set(e, ERR_FAILED, "a tenant's name is malformed");
	if (s3_client_new(stores->blobs, &client, e) < 0)
		return -1;
	if (stores->database[0] != '\0')
		holds = holds_new(stores->database, tenant);
	else if (blobs_open_folder(home, tenant, &holds, e) < 0)
		return -1;

	struct s3_blobs *s = NEW(struct s3_blobs);
	const char *prefix = s3_client_url(client)->prefix;

	*s = (struct s3_blobs){{&ops}, TAKE(client), holds};
	s->areas[BLOB_MANIFESTS] =
		xasprintf("%ssnapshots/%s/manifests/", prefix, tenant);
	s->areas[BLOB_CHUNKS] =
		xasprintf("%ssnapshots/%s/chunks/", prefix, tenant);
	*out = &s->base;
	return 0;
}
