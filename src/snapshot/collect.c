/* Deleting what no snapshot uses: mark, then own, mark what is new, and sweep.
 */
#include <errno.h>
#include <search.h>

#include "base/mem.h"
#include "snapshot/manifest.h"
#include "snapshot/verbs.h"

/* Chunks owned at once. A load may have to wait for as many to be trimmed. */
#define DELETE_BATCH 256
#define TRIM_BATCH 4

struct stored {
	struct address address; /* first, for by_address() */
	uint64_t size, written_ns;
	size_t nused;
	uint8_t used[CHUNK_PIECES / 8];
};

struct collector {
	struct depot *depot;
	bool thorough;
	struct stored *chunks; /* sorted */
	size_t nchunks;
	void *marked; /* a tree of the manifests that have been read */
	/* The newest that is damaged, if it has a text, and when it was
	 * written. */
	struct err damage;
	uint64_t damaged_ns;
	struct chunk *before, *after;
	struct snapshot_collected *result;
};

static void collector_fini(struct collector *c)
{
	free(c->chunks);
	tdestroy(c->marked, free);
	chunk_freep(&c->before);
	chunk_freep(&c->after);
}

static int by_address(const void *a, const void *b)
{
	return memcmp(a, b, ADDRESS_LEN);
}

static int by_text(const void *a, const void *b)
{
	return strcmp(a, b);
}

static int on_chunk(void *arg, const struct blob_listed *b,
		    UNUSED struct err *e)
{
	struct collector *c = arg;
	struct stored s = {.size = b->size, .written_ns = b->written_ns};

	if (chunk_name_parse(b->name, &s.address))
		*APPEND(c->chunks, c->nchunks) = s;
	return 0;
}

/* A listing may name a chunk twice, and a twin with no marks would be swept. */
static void sort_chunks(struct collector *c)
{
	size_t kept = 1;

	qsort(c->chunks, c->nchunks, sizeof(*c->chunks), by_address);
	for (size_t i = 1; i < c->nchunks; i++)
		if (by_address(&c->chunks[i], &c->chunks[kept - 1]) != 0)
			c->chunks[kept++] = c->chunks[i];
	c->nchunks = kept;
}

static bool is_used(const struct stored *s, size_t piece)
{
	return s->used[piece / 8] & (1U << piece % 8);
}

static void mark_run(struct collector *c, const struct manifest *m,
		     const struct run *run)
{
	struct stored *s = bsearch(&m->chunks[run->chunk], c->chunks,
				   c->nchunks, sizeof(*s), by_address);
	size_t end = (size_t)run->first + run->count;

	for (size_t i = run->first; s != NULL && i < end; i++) {
		s->nused += !is_used(s, i);
		s->used[i / 8] |= (uint8_t)(1U << i % 8);
	}
}

/* Not a newer format, nor trouble that may pass. */
static bool is_damage(const struct err *e)
{
	return e->sys == EIO || (e->code == ERR_INVALID && e->sys != ENOTSUP);
}

static bool is_in_doubt(const struct collector *c)
{
	return c->damage.text[0] != '\0';
}

/* *e is why that manifest could not be read. */
static int note_unread(struct collector *c, const struct blob_listed *b,
		       struct err *e)
{
	if (e->code == ERR_NOT_FOUND)
		return 0;
	err_prefix(e,
		   "what %s needs cannot be told until it is mended or removed",
		   b->name);
	if (!is_damage(e))
		return -1;
	if (b->written_ns >= c->damaged_ns) {
		c->damage = *e;
		c->damaged_ns = b->written_ns;
	}
	return 0;
}

static int on_manifest(void *arg, const struct blob_listed *b, struct err *e)
{
	struct collector *c = arg;
	AUTO(manifest_fini) struct manifest m = {0};
	/* An id may have been removed and saved again. */
	AUTO(freep)
	char *key = xasprintf("%s %ju %ju", b->name, b->size, b->written_ns);

	if (tfind(key, &c->marked, by_text) != NULL)
		return 0;
	if (manifest_get(c->depot, b->name, &m, e) < 0)
		return note_unread(c, b, e);
	for (size_t i = 0; i < m.nruns; i++)
		mark_run(c, &m, &m.runs[i]);
	REQUIRE(tsearch(TAKE(key), &c->marked, by_text) != NULL);
	return 0;
}

static int mark(struct collector *c, struct err *e)
{
	return depot_list(c->depot, on_manifest, c, e);
}

/* A manifest follows its chunks, so it names no later one that is untrimmed. */
static bool came_after_damage(struct collector *c, const struct stored *s)
{
	struct err ignored;

	return s->written_ns > c->damaged_ns &&
	       chunk_get(c->depot, &s->address, false, c->before, &ignored) ==
		       0 &&
	       chunk_kept(c->before) == c->before->count;
}

static bool is_unused(struct collector *c, const struct stored *s)
{
	return s->nused == 0 && (!is_in_doubt(c) || came_after_damage(c, s));
}

static int delete_chunk(struct collector *c, const struct stored *s,
			struct err *e)
{
	struct blobs *blobs = c->depot->blobs;

	if (blobs->ops->remove(blobs, BLOB_CHUNKS,
			       chunk_name_of(&s->address).text, e) < 0)
		return -1;
	c->result->freed_bytes += s->size;
	return 0;
}

static bool is_worth_trimming(struct collector *c, const struct stored *s)
{
	uint16_t kept = 0;
	struct err ignored;

	if (s->nused == 0 || s->nused == CHUNK_PIECES || is_in_doubt(c) ||
	    depot_peek(c->depot, BLOB_CHUNKS, chunk_name_of(&s->address).text,
		       &kept, &ignored) < 0)
		return false;
	return (c->thorough ? s->nused : 2 * s->nused) < kept;
}

/* A damaged chunk is left for a load to report, or a backup to replace. */
static int trim_chunk(struct collector *c, const struct stored *s,
		      struct err *e)
{
	uint64_t size = 0;

	if (chunk_get(c->depot, &s->address, true, c->before, e) < 0)
		return e->code == ERR_INVALID || e->sys == EIO ? 0 : -1;
	chunk_clear(c->after);
	for (size_t i = 0; i < c->before->count; i++)
		chunk_add(c->after, &c->before->pieces[i],
			  chunk_span(c->before, i, is_used(s, i) ? 1 : 0));
	if (chunk_put(c->depot, &s->address, c->after, &size, e) < 0)
		return -1;
	c->result->freed_bytes += s->size - MIN(size, s->size);
	return 0;
}

/* Deleting comes first, since trimming needs room. */
static const struct pass {
	bool (*wants)(struct collector *c, const struct stored *s);
	int (*apply)(struct collector *c, const struct stored *s,
		     struct err *e);
	size_t batch;
} passes[] = {
	{is_unused, delete_chunk, DELETE_BATCH},
	{is_worth_trimming, trim_chunk, TRIM_BATCH},
};

static bool is_being_saved(struct collector *c, const struct stored *s)
{
	struct err why;

	return (chunk_hold_as_new(c->depot, &s->address, BLOB_TRY_OWN, &why) <
			0 ||
		chunk_hold_as_new(c->depot, &s->address, BLOB_RELEASE, &why) <
			0) &&
	       why.code == ERR_UNAVAILABLE;
}

/* Does a batch of the chunks from *next on, and moves *next past them. */
static int sweep_batch(struct collector *c, const struct pass *pass,
		       size_t *next, struct err *e)
{
	const struct stored *owned[DELETE_BATCH];
	size_t count = 0;

	while (*next < c->nchunks && count < pass->batch) {
		const struct stored *s = &c->chunks[(*next)++];

		if (!pass->wants(c, s))
			continue;
		if (chunk_hold(c->depot, &s->address, BLOB_TRY_OWN, e) == 0)
			owned[count++] = s;
		else if (e->code == ERR_UNAVAILABLE)
			c->result->busy += !is_being_saved(c, s);
		else
			return -1;
	}
	if (count > 0 && mark(c, e) < 0)
		return -1;
	for (size_t i = 0; i < count; i++)
		if (pass->wants(c, owned[i]) && pass->apply(c, owned[i], e) < 0)
			return -1;
	c->depot->blobs->ops->release_all(c->depot->blobs);
	return 0;
}

static int collect(struct collector *c, struct err *e)
{
	struct blobs *blobs = c->depot->blobs;

	if (blobs->ops->tidy(blobs, &c->result->freed_bytes, e) < 0 ||
	    blobs->ops->list(blobs, BLOB_CHUNKS, on_chunk, c, e) < 0)
		return -1;
	if (c->nchunks == 0)
		return 0;
	sort_chunks(c);
	if (mark(c, e) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(passes); i++)
		for (size_t next = 0; next < c->nchunks;)
			if (sweep_batch(c, &passes[i], &next, e) < 0)
				return -1;
	if (blobs->ops->sync(blobs, BLOB_CHUNKS, e) < 0)
		return -1;
	*e = c->damage;
	return is_in_doubt(c) ? -1 : 0;
}

int depot_collect(struct depot *d, bool thorough,
		  struct snapshot_collected *out, struct err *e)
{
	AUTO(collector_fini)
	struct collector c = {d, thorough, .before = chunk_new(),
			      .after = chunk_new(), .result = out};

	*out = (struct snapshot_collected){0};
	return verb_end(d, collect(&c, e), "collect the snapshots of tenant",
			d->tenant, e);
}
