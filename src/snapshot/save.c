/* Sealing a capture: pieces that the parent lacks, then the manifest. */
#include <errno.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "snapshot/cut.h"
#include "snapshot/known.h"
#include "snapshot/manifest.h"
#include "snapshot/verbs.h"

/*
 * A load reads all of a chunk to use any of it. So that a long line of
 * snapshots does not get ever slower to load, each save stores again a little
 * of what lies in chunks that are mostly out of use.
 */
#define SPARSE_RATIO 8
#define REPACK_BYTES MIB

struct saver {
	struct depot *depot;
	/* `fresh` will be its next chunk. Until the end, some chunks have no
	 * runs. */
	struct manifest manifest;
	struct known known;
	struct chunk *fresh, *old;
};

static void saver_fini(struct saver *s)
{
	manifest_fini(&s->manifest);
	known_fini(&s->known);
	chunk_freep(&s->fresh);
	chunk_freep(&s->old);
}

static void adopt_old(struct saver *s, const struct address *a)
{
	struct manifest *m = &s->manifest;

	for (size_t i = 0; i < s->old->count; i++)
		if (chunk_has_piece(s->old, i))
			known_add(&s->known, &s->old->pieces[i], m->nchunks, i);
	*APPEND(m->chunks, m->nchunks) = *a;
}

/* Each chunk is authenticated, or damage would pass to every later snapshot. */
static int learn_parent(struct saver *s, const char *id, struct err *e)
{
	AUTO(manifest_fini) struct manifest parent = {0};
	uint64_t budget = REPACK_BYTES;
	struct err ignored;

	if (id == NULL || !manifest_id_ok(id) ||
	    manifest_get(s->depot, id, &parent, &ignored) < 0)
		return 0;

	AUTO(freep) uint64_t *used = xcalloc(parent.nchunks + 1, sizeof(*used));
	for (size_t i = 0; i < parent.nruns; i++)
		used[parent.runs[i].chunk] += parent.runs[i].len;
	for (size_t i = 0; i < parent.nchunks; i++) {
		const struct address *a = &parent.chunks[i];

		if (chunk_hold(s->depot, a, BLOB_SHARE, e) < 0)
			return -1;
		if (chunk_get(s->depot, a, false, s->old, &ignored) < 0)
			continue;
		if (used[i] <= budget &&
		    used[i] * SPARSE_RATIO < s->old->starts[s->old->count])
			budget -= used[i];
		else
			adopt_old(s, a);
	}
	return 0;
}

static bool is_stored_whole(struct saver *s, const struct address *a)
{
	struct err ignored;

	return chunk_get(s->depot, a, false, s->old, &ignored) == 0 &&
	       chunk_kept(s->old) == s->fresh->count;
}

static int flush(struct saver *s, struct err *e)
{
	struct manifest *m = &s->manifest;

	if (s->fresh->count == 0)
		return 0;

	struct address a = chunk_address(s->depot, s->fresh);
	if (chunk_hold(s->depot, &a, BLOB_SHARE, e) < 0 ||
	    chunk_hold_as_new(s->depot, &a, BLOB_SHARE, e) < 0)
		return -1;
	if (!is_stored_whole(s, &a) &&
	    chunk_put(s->depot, &a, s->fresh, &m->info.stored_bytes, e) < 0)
		return -1;
	*APPEND(m->chunks, m->nchunks) = a;
	chunk_clear(s->fresh);
	return 0;
}

static int add_run(struct manifest *m, struct run run, struct err *e)
{
	struct run *last = m->nruns > 0 ? &m->runs[m->nruns - 1] : NULL;

	m->info.size_bytes += run.len;
	if (last != NULL && last->file == run.file &&
	    last->offset + last->len == run.offset &&
	    last->chunk == run.chunk &&
	    last->first + last->count == run.first) {
		last->len += run.len;
		last->count++;
		return 0;
	}
	if (m->nruns == MANIFEST_RUNS)
		return err_set(e, ERR_FAILED, "it is in more than %u fragments",
			       MANIFEST_RUNS);
	*APPEND(m->runs, m->nruns) = run;
	return 0;
}

static int on_piece(void *arg, uint64_t offset, struct slice piece,
		    struct err *e)
{
	struct saver *s = arg;
	struct manifest *m = &s->manifest;
	struct run run = {offset, (uint32_t)piece.len, .count = 1,
			  .file = (uint8_t)(m->nfiles - 1)};
	struct address a;

	mac_compute(s->depot->piece_mac, piece, a.bytes, ADDRESS_LEN);

	const struct known_piece *found = known_find(&s->known, &a);
	if (found != NULL) {
		run.chunk = found->chunk;
		run.first = found->number;
		return add_run(m, run, e);
	}
	if (!chunk_has_room(s->fresh) && flush(s, e) < 0)
		return -1;
	run.chunk = (uint32_t)m->nchunks; /* what flush() will make it */
	run.first = (uint16_t)s->fresh->count;
	known_add(&s->known, &a, run.chunk, run.first);
	chunk_add(s->fresh, &a, piece);
	return add_run(m, run, e);
}

static enum cut_style style_of(const char *name)
{
	bool paged = strcmp(name, "memory") == 0 || strcmp(name, "disk") == 0;

	return paged ? CUT_PAGES : CUT_CONTENT;
}

/* A large file's chunk ends with it: it need not change as the next does. */
static int save_file(struct saver *s, int capture, struct manifest_file *file,
		     struct err *e)
{
	int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	AUTO(closep) int fd = openat(capture, file->name, flags);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_sys(e, "open");
	if (!S_ISREG(st.st_mode))
		return err_set(e, ERR_FAILED, "it is not a regular file");
	file->size = (uint64_t)st.st_size;
	if (cut_file(fd, file->size, style_of(file->name), on_piece, s, e) < 0)
		return -1;
	return buf_len(&s->fresh->data) >= MIB ? flush(s, e) : 0;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct manifest_file *)a)->name,
		      ((const struct manifest_file *)b)->name);
}

/* Sorted, so that the same capture always makes the same chunks. */
static int list_files(int capture, struct manifest_file *files, size_t *count,
		      struct err *e)
{
	AUTO(closedirp) DIR *list = dir_list(capture, ".");

	while (list != NULL) {
		errno = 0;

		const char *name = dir_next(list);
		if (name == NULL)
			break;
		if (*count == MANIFEST_FILES || !manifest_name_ok(name))
			return err_set(
				e, ERR_FAILED,
				"a capture holds at most %d files, with plain names",
				MANIFEST_FILES);
		memcpy(files[(*count)++].name, name, strlen(name) + 1);
	}
	if (errno != 0)
		return err_sys(e, "list the capture");
	qsort(files, *count, sizeof(*files), by_name);
	return 0;
}

static void drop_unused_chunks(struct manifest *m)
{
	AUTO(freep) uint32_t *place = xcalloc(m->nchunks + 1, sizeof(*place));
	uint32_t kept = 0;

	for (size_t i = 0; i < m->nruns; i++)
		place[m->runs[i].chunk] = 1;
	for (size_t i = 0; i < m->nchunks; i++) {
		if (place[i] == 0)
			continue;
		m->chunks[kept] = m->chunks[i];
		place[i] = kept++;
	}
	m->nchunks = kept;
	for (size_t i = 0; i < m->nruns; i++)
		m->runs[i].chunk = place[m->runs[i].chunk];
}

static int save_anew(struct depot *d, const char *id, const char *parent,
		     int capture, struct snapshot_info *out, struct err *e)
{
	AUTO(saver_fini)
	struct saver s = {d, .fresh = chunk_new(), .old = chunk_new()};
	struct manifest *m = &s.manifest;
	size_t count = 0;

	if (list_files(capture, m->files, &count, e) < 0 ||
	    learn_parent(&s, parent, e) < 0)
		return -1;
	while (m->nfiles < count) {
		struct manifest_file *file = &m->files[m->nfiles++];

		if (save_file(&s, capture, file, e) < 0)
			return err_wrap(e, "%s", file->name);
	}
	if (flush(&s, e) < 0 ||
	    d->blobs->ops->sync(d->blobs, BLOB_CHUNKS, e) < 0)
		return -1;
	drop_unused_chunks(m);
	if (manifest_put(d, id, m, e) < 0)
		return -1;
	*out = m->info;
	return 0;
}

static int save_once(struct depot *d, const char *id, const char *parent,
		     int capture, struct snapshot_info *out, struct err *e)
{
	AUTO(manifest_fini) struct manifest earlier = {0};

	if (depot_hold(d, BLOB_MANIFESTS, id, BLOB_OWN, e) < 0)
		return -1;
	if (manifest_get(d, id, &earlier, e) == 0) {
		*out = earlier.info;
		out->was_whole = true;
	} else if (e->code != ERR_NOT_FOUND ||
		   save_anew(d, id, parent, capture, out, e) < 0) {
		return -1;
	}
	return d->blobs->ops->sync(d->blobs, BLOB_MANIFESTS, e);
}

int depot_save(struct depot *d, const char *id, const char *parent, int capture,
	       struct snapshot_info *out, struct err *e)
{
	struct snapshot_collected collected;
	struct err why;

	if (verb_check_id(id, e) < 0)
		return -1;
	if (verb_end(d, save_once(d, id, parent, capture, out, e),
		     "save snapshot", id, e) == 0)
		return 0;
	/* Its chunks may be what has filled the disk. */
	if (depot_collect(d, false, &collected, &why) < 0)
		log_say("%s", why.text);
	return -1;
}
