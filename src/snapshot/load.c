/* Putting a snapshot's files back. Each chunk is read once. */
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "snapshot/manifest.h"
#include "snapshot/verbs.h"

struct loader {
	struct depot *depot;
	struct manifest manifest;
	struct chunk *chunk;
	int fds[MANIFEST_FILES]; /* of the files that we have made, or -1 */
};

static void loader_fini(struct loader *l)
{
	for (size_t i = 0; i < MANIFEST_FILES; i++)
		closep(&l->fds[i]);
	manifest_fini(&l->manifest);
	chunk_freep(&l->chunk);
}

static bool is_left_out(const struct manifest_file *file, const char *without)
{
	return without != NULL && strcmp(file->name, without) == 0;
}

static int by_chunk(const void *left, const void *right)
{
	const struct run *a = left, *b = right;

	if (a->chunk != b->chunk)
		return a->chunk < b->chunk ? -1 : 1;
	return (a->offset > b->offset) - (a->offset < b->offset);
}

static void plan_runs(struct manifest *m, const char *without)
{
	size_t kept = 0;

	for (size_t i = 0; i < m->nruns; i++)
		if (!is_left_out(&m->files[m->runs[i].file], without))
			m->runs[kept++] = m->runs[i];
	m->nruns = kept;
	if (kept > 0)
		qsort(m->runs, kept, sizeof(*m->runs), by_chunk);
}

/* From here on, the snapshot may be removed and collected without harm. */
static int share_chunks(struct loader *l, struct err *e)
{
	for (size_t i = 0; i < l->manifest.nchunks; i++)
		if (chunk_hold(l->depot, &l->manifest.chunks[i], BLOB_SHARE,
			       e) < 0)
			return -1;
	return 0;
}

static int make_files(struct loader *l, int folder, const char *without,
		      struct err *e)
{
	int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;

	for (size_t i = 0; folder >= 0 && i < l->manifest.nfiles; i++) {
		const struct manifest_file *file = &l->manifest.files[i];

		if (is_left_out(file, without))
			continue;
		l->fds[i] = openat(folder, file->name, flags, 0600);
		if (l->fds[i] < 0 ||
		    ftruncate(l->fds[i], (off_t)file->size) < 0)
			return err_sys(e, "make %s", file->name);
	}
	return 0;
}

static int write_run(struct loader *l, const struct run *run, struct err *e)
{
	struct slice data = chunk_span(l->chunk, run->first, run->count);
	int fd = l->fds[run->file];

	if (data.len != run->len)
		return err_set(
			e, ERR_INVALID, "a part of chunk %s is missing",
			chunk_name_of(&l->manifest.chunks[run->chunk]).text);
	for (uint64_t at = run->offset; fd >= 0 && data.len > 0;) {
		ssize_t n = pwrite(fd, data.ptr, data.len, (off_t)at);

		if (n < 0)
			return err_sys(e, "write %s",
				       l->manifest.files[run->file].name);
		at += (size_t)n;
		data = slice_skip(data, (size_t)n);
	}
	return 0;
}

static int load(struct loader *l, const char *id, const char *without,
		int folder, struct err *e)
{
	struct manifest *m = &l->manifest;

	if (manifest_get(l->depot, id, m, e) < 0 || share_chunks(l, e) < 0 ||
	    make_files(l, folder, without, e) < 0)
		return -1;
	plan_runs(m, without);
	for (size_t i = 0; i < m->nruns; i++) {
		const struct run *run = &m->runs[i];

		if ((i == 0 || run->chunk != m->runs[i - 1].chunk) &&
		    chunk_get(l->depot, &m->chunks[run->chunk], true, l->chunk,
			      e) < 0)
			return -1;
		if (write_run(l, run, e) < 0)
			return -1;
	}
	return 0;
}

/* What looks like damage may be a removal that came before our holds. */
static void blame_removal(struct depot *d, const char *id, struct err *e)
{
	uint16_t note = 0;
	struct err why;

	if (e->code == ERR_INVALID &&
	    depot_peek(d, BLOB_MANIFESTS, id, &note, &why) < 0 &&
	    why.code == ERR_NOT_FOUND)
		err_fill(e, ERR_NOT_FOUND, "it has been removed");
}

int depot_load(struct depot *d, const char *id, const char *without, int folder,
	       struct snapshot_info *out, struct err *e)
{
	AUTO(loader_fini) struct loader l = {d, .chunk = chunk_new()};

	for (size_t i = 0; i < MANIFEST_FILES; i++)
		l.fds[i] = -1;
	if (verb_check_id(id, e) < 0)
		return -1;

	int result = load(&l, id, without, folder, e);
	if (result < 0) {
		for (size_t i = 0; i < MANIFEST_FILES; i++)
			if (l.fds[i] >= 0)
				unlinkat(folder, l.manifest.files[i].name, 0);
		blame_removal(d, id, e);
	}
	*out = l.manifest.info;
	return verb_end(d, result, "load snapshot", id, e);
}
