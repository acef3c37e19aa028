#include <search.h>

#include "base/mem.h"
#include "storage/copy.h"

#define BLOB_MAX (1024 * MIB)

struct copying {
	struct blobs *from, *to;
	enum blob_area area;
	void *present; /* a tree of "NAME SIZE" */
	struct buf content;
	struct copied *count;
};

static void copying_fini(struct copying *c)
{
	tdestroy(c->present, free);
	buf_fini(&c->content);
}

static int by_text(const void *a, const void *b)
{
	return strcmp(a, b);
}

static char *key_of(const struct blob_listed *b)
{
	return xasprintf("%s %ju", b->name, b->size);
}

static bool is_present(const struct copying *c, const struct blob_listed *b)
{
	AUTO(freep) char *key = key_of(b);

	return tfind(key, &c->present, by_text) != NULL;
}

static int note(void *arg, const struct blob_listed *b, UNUSED struct err *e)
{
	struct copying *c = arg;

	if (!is_present(c, b))
		REQUIRE(tsearch(key_of(b), &c->present, by_text) != NULL);
	return 0;
}

static int refuse_stranger(void *arg, const struct blob_listed *b,
			   struct err *e)
{
	if (is_present(arg, b))
		return 0;
	return err_set(
		e, ERR_DENIED,
		"the new place holds other snapshots, such as %s; choose an empty one",
		b->name);
}

/* Two installations would each collect the other's chunks. */
static int check_target(struct blobs *from, struct blobs *to, struct err *e)
{
	AUTO(copying_fini) struct copying c = {0};

	if (from->ops->list(from, BLOB_MANIFESTS, note, &c, e) < 0)
		return -1;
	return to->ops->list(to, BLOB_MANIFESTS, refuse_stranger, &c, e);
}

static int copy_one(void *arg, const struct blob_listed *b, struct err *e)
{
	struct copying *c = arg;

	c->count->blobs++;
	if (is_present(c, b))
		return 0;
	buf_clear(&c->content);
	if (c->from->ops->get(c->from, c->area, b->name, BLOB_MAX, &c->content,
			      e) < 0)
		return -1;
	if (buf_len(&c->content) != b->size)
		return err_set(e, ERR_FAILED, "%s changed while it was read",
			       b->name);
	return c->to->ops->put(c->to, c->area, b->name, buf_slice(&c->content),
			       e);
}

int copy_blobs(struct blobs *from, struct blobs *to, struct copied *count,
	       struct err *e)
{
	static const enum blob_area order[] = {BLOB_CHUNKS, BLOB_MANIFESTS};

	if (check_target(from, to, e) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(order); i++) {
		AUTO(copying_fini)
		struct copying c = {from, to, order[i], NULL, buf_new(BLOB_MAX),
				    count};

		if (to->ops->list(to, c.area, note, &c, e) < 0 ||
		    from->ops->list(from, c.area, copy_one, &c, e) < 0 ||
		    to->ops->sync(to, c.area, e) < 0)
			return -1;
	}
	return 0;
}
