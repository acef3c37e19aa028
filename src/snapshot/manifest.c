#include "snapshot/manifest.h"

#include "base/mem.h"

#define ENCODED_MAX (512 * MIB)

void manifest_fini(struct manifest *m)
{
	free(m->chunks);
	free(m->runs);
	*m = (struct manifest){0};
}

static bool is_word(const char *s, size_t most, const char *marks)
{
	size_t len = strlen(s);

	for (size_t i = 0; i < len; i++)
		if (!ascii_is_alnum((uint8_t)s[i]) && !strchr(marks, s[i]))
			return false;
	return len > 0 && len <= most && s[0] != '.';
}

bool manifest_id_ok(const char *id)
{
	return is_word(id, SNAPSHOT_ID_LEN, "_-");
}

bool manifest_name_ok(const char *name)
{
	return is_word(name, MANIFEST_NAME_LEN, "_-.");
}

/* A gap is nearly always 0, so it compresses where an offset would not. */
static void encode_runs(const struct run *runs, size_t count, struct buf *out)
{
	uint64_t end = 0;

	for (size_t i = 0; i < count; i++) {
		buf_be64(out, runs[i].offset - end);
		buf_be32(out, runs[i].len);
		buf_be32(out, runs[i].chunk);
		buf_be16(out, runs[i].first);
		buf_be16(out, runs[i].count);
		end = runs[i].offset + runs[i].len;
	}
}

void manifest_encode(const struct manifest *m, struct buf *out)
{
	size_t next = 0;

	buf_be64(out, m->info.stored_bytes);
	buf_be32(out, (uint32_t)m->nchunks);
	buf_put(out, slice_of(m->chunks, m->nchunks * ADDRESS_LEN));
	for (size_t i = 0; i < m->nfiles; i++) {
		size_t first = next;

		while (next < m->nruns && m->runs[next].file == i)
			next++;
		buf_str8(out, slice_str(m->files[i].name));
		buf_be64(out, m->files[i].size);
		buf_be32(out, (uint32_t)(next - first));
		if (next > first)
			encode_runs(&m->runs[first], next - first, out);
	}
}

static bool decode_runs(struct reader *r, struct manifest *m, uint8_t file)
{
	uint64_t size = m->files[file].size, end = 0;

	for (uint32_t left = rd_be32(r); left > 0; left--) {
		uint64_t gap = rd_be64(r);
		struct run run = {.offset = end + gap, .file = file};

		run.len = rd_be32(r);
		run.chunk = rd_be32(r);
		run.first = rd_be16(r);
		run.count = rd_be16(r);
		if (r->bad || gap > size - end || run.len > size - run.offset ||
		    run.len == 0 || run.chunk >= m->nchunks ||
		    run.first + run.count > CHUNK_PIECES ||
		    m->nruns == MANIFEST_RUNS)
			return false;
		*APPEND(m->runs, m->nruns) = run;
		m->info.size_bytes += run.len;
		end = run.offset + run.len;
	}
	return !r->bad;
}

static bool decode_file(struct reader *r, struct manifest *m)
{
	struct manifest_file file = {""};
	struct slice name = rd_str8(r);

	file.size = rd_be64(r);
	if (m->nfiles == MANIFEST_FILES || file.size > INT64_MAX ||
	    !slice_to_str(name, file.name, sizeof(file.name)) ||
	    !manifest_name_ok(file.name))
		return false;
	m->files[m->nfiles] = file;
	return decode_runs(r, m, (uint8_t)m->nfiles++);
}

bool manifest_decode(struct slice s, struct manifest *out)
{
	struct reader r = rd_new(s);

	out->info.stored_bytes = rd_be64(&r);
	for (uint32_t left = rd_be32(&r); left > 0; left--) {
		struct slice address = rd_take(&r, ADDRESS_LEN);

		if (r.bad)
			return false;
		memcpy(APPEND(out->chunks, out->nchunks), address.ptr,
		       ADDRESS_LEN);
	}
	while (rd_more(&r))
		if (!decode_file(&r, out))
			return false;
	return rd_done(&r);
}

int manifest_put(struct depot *d, const char *id, struct manifest *m,
		 struct err *e)
{
	AUTO(buf_fini) struct buf encoded = buf_new(ENCODED_MAX);
	AUTO(buf_fini) struct buf packed = buf_new(ENCODED_MAX);

	manifest_encode(m, &encoded);
	if (encoded.bad || !depot_compress(d, buf_slice(&encoded), &packed))
		return err_set(e, ERR_FAILED, "its manifest is too large");
	return depot_put(d, BLOB_MANIFESTS, id, 0, buf_slice(&packed),
			 &m->info.stored_bytes, e);
}

int manifest_get(struct depot *d, const char *id, struct manifest *out,
		 struct err *e)
{
	AUTO(buf_fini) struct buf encoded = buf_new(ENCODED_MAX);
	AUTO(buf_fini) struct buf packed = buf_new(ENCODED_MAX);

	if (depot_get(d, BLOB_MANIFESTS, id, &packed, e) < 0)
		return e->code != ERR_NOT_FOUND
			       ? -1
			       : err_set(e, ERR_NOT_FOUND,
					 "there is no such snapshot");
	if (!depot_expand(d, buf_slice(&packed), &encoded) ||
	    !manifest_decode(buf_slice(&encoded), out))
		return err_set(e, ERR_INVALID, "manifest %s is malformed", id);
	out->info.stored_bytes += buf_len(&packed) + DEPOT_OVERHEAD;
	return 0;
}
