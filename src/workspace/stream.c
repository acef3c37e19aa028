#include "workspace/stream.h"

#include <errno.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/reader.h"

#define BATCH (256 * KIB)
#define HEAD_LEN 5
#define END_LEN 24
#define NANOSECONDS 1000000000
#define FNV_BASIS 0xcbf29ce484222325u
#define FNV_PRIME 0x100000001b3u

struct writer writer_new(int fd)
{
	return (struct writer){fd, buf_new(BATCH + 2 * ARCHIVE_BODY_MAX)};
}

void writer_fini(struct writer *w)
{
	buf_fini(&w->batch);
}

static void drain(struct writer *w)
{
	REQUIRE(!w->batch.bad);
	if (!w->failed)
		w->failed = fd_write_all(w->fd, buf_slice(&w->batch),
					 &w->error) < 0;
	buf_clear(&w->batch);
}

int writer_flush(struct writer *w, struct err *e)
{
	drain(w);
	if (w->failed)
		*e = w->error;
	return w->failed ? -1 : 0;
}

static void open_item(struct writer *w, enum archive_item kind, size_t len)
{
	if (buf_len(&w->batch) >= BATCH)
		drain(w);
	if (!TAKE_LEAVING(w->begun, true)) {
		buf_str(&w->batch, ARCHIVE_MAGIC);
		buf_be32(&w->batch, ARCHIVE_VERSION);
	}
	buf_u8(&w->batch, (uint8_t)kind);
	buf_be32(&w->batch, (uint32_t)len);
}

static void open_named(struct writer *w, enum archive_item kind,
		       const char *name, size_t more)
{
	open_item(w, kind, 1 + strlen(name) + more);
	buf_str8(&w->batch, slice_str(name));
}

void writer_folder(struct writer *w, const char *name, bool opaque)
{
	open_named(w, ITEM_FOLDER, name, 1);
	buf_u8(&w->batch, opaque);
}

void writer_file(struct writer *w, const char *name, uint64_t size)
{
	open_named(w, ITEM_FILE, name, sizeof(size));
	buf_be64(&w->batch, size);
}

void writer_link(struct writer *w, const char *name, struct slice target)
{
	open_named(w, ITEM_SYMLINK, name, target.len);
	buf_put(&w->batch, target);
}

void writer_removed(struct writer *w, const char *name)
{
	open_named(w, ITEM_REMOVED, name, 0);
}

void writer_end(struct writer *w, const struct stat *st)
{
	open_item(w, ITEM_END, END_LEN);
	buf_be32(&w->batch, st->st_mode & ACCESSPERMS);
	buf_be32(&w->batch, st->st_uid);
	buf_be32(&w->batch, st->st_gid);
	buf_be64(&w->batch, (uint64_t)st->st_mtim.tv_sec);
	buf_be32(&w->batch, (uint32_t)st->st_mtim.tv_nsec);
}

void writer_data(struct writer *w, uint64_t at, struct slice data)
{
	open_item(w, ITEM_DATA, sizeof(at) + data.len);
	buf_be64(&w->batch, at);
	buf_put(&w->batch, data);
}

int writer_data_of(struct writer *w, int fd, off_t size, struct err *e)
{
	AUTO(freep) uint8_t *room = xmalloc(ARCHIVE_DATA_MAX);

	for (off_t at = 0; at < size && !w->failed;) {
		at = lseek(fd, at, SEEK_DATA);
		if (at < 0)
			return errno == ENXIO ? 0 : err_sys(e, "read it");
		if (at >= size)
			break;

		ssize_t got =
			pread(fd, room,
			      MIN((size_t)(size - at), ARCHIVE_DATA_MAX), at);
		if (got <= 0)
			return got < 0 ? err_sys(e, "read it") : 0;
		writer_data(w, (uint64_t)at, slice_of(room, (size_t)got));
		at += got;
	}
	return 0;
}

int writer_leaf(struct writer *w, const struct entry *n, int content,
		struct err *e)
{
	if (n->kind == ITEM_REMOVED) {
		writer_removed(w, n->name);
		return 0;
	}
	if (n->kind == ITEM_SYMLINK) {
		writer_link(w, n->name, slice_str(n->target));
	} else {
		writer_file(w, n->name, (uint64_t)n->st.st_size);
		if (writer_data_of(w, content, n->st.st_size, e) < 0)
			return -1;
	}
	writer_end(w, &n->st);
	return 0;
}

struct stream stream_new(int fd, int scratch)
{
	return (struct stream){fd, scratch, buf_new(ARCHIVE_BODY_MAX + BATCH)};
}

void stream_fini(struct stream *s)
{
	buf_fini(&s->unread);
}

static int damaged(struct err *e)
{
	return err_set(e, ERR_INVALID, "the archive of changes is damaged");
}

/* *out is good until the next call. */
static int take(struct stream *s, size_t len, struct reader *out, struct err *e)
{
	buf_consume(&s->unread, TAKE_LEAVING(s->taken, 0));
	while (buf_len(&s->unread) < len) {
		ssize_t n = read(s->fd, buf_reserve(&s->unread, BATCH), BATCH);

		if (n < 0)
			return err_sys(e, "read the archive of changes");
		if (n == 0)
			return err_set(e, ERR_INVALID,
				       "the archive of changes ends early");
		buf_commit(&s->unread, (size_t)n);
	}
	s->taken = len;
	*out = rd_new(slice_head(buf_slice(&s->unread), len));
	return 0;
}

/* Returns its kind. */
static int next_item(struct stream *s, struct reader *body, struct err *e)
{
	if (take(s, HEAD_LEN, body, e) < 0)
		return -1;

	uint8_t kind = rd_u8(body);
	uint32_t len = rd_be32(body);
	if (len > ARCHIVE_BODY_MAX)
		return damaged(e);
	return take(s, len, body, e) < 0 ? -1 : kind;
}

static void digest(struct entry *n, struct slice bytes)
{
	for (size_t i = 0; i < bytes.len; i++)
		n->digest = (n->digest ^ bytes.ptr[i]) * FNV_PRIME;
}

static int read_end(int kind, struct reader *body, struct entry *n,
		    struct err *e)
{
	if (kind < 0)
		return -1;
	digest(n, slice_head(body->rest, sizeof(uint32_t)));
	n->st.st_mode = rd_be32(body) & ACCESSPERMS;
	n->st.st_uid = rd_be32(body);
	n->st.st_gid = rd_be32(body);
	n->st.st_mtim.tv_sec = (time_t)rd_be64(body);
	n->st.st_mtim.tv_nsec = rd_be32(body) % NANOSECONDS;
	return kind == ITEM_END && rd_done(body) ? 0 : damaged(e);
}

static int read_file(struct stream *s, struct reader *body, struct entry *n,
		     struct err *e)
{
	int kind;

	digest(n, body->rest);

	uint64_t size = rd_be64(body);
	if (!rd_done(body) || size > INT64_MAX)
		return damaged(e);
	n->st.st_size = (off_t)size;
	if (ftruncate(s->scratch, 0) < 0 ||
	    ftruncate(s->scratch, n->st.st_size) < 0)
		return err_sys(e, "make room for %s", n->name);
	while ((kind = next_item(s, body, e)) == ITEM_DATA) {
		digest(n, body->rest);

		uint64_t at = rd_be64(body);
		struct slice data = rd_rest(body);
		if (body->bad || at > size || data.len > size - at)
			return damaged(e);
		if (lseek(s->scratch, (off_t)at, SEEK_SET) < 0)
			return err_sys(e, "make room for %s", n->name);
		if (fd_write_all(s->scratch, data, e) < 0)
			return err_wrap(e, "make room for %s", n->name);
	}
	return read_end(kind, body, n, e);
}

static int read_link(struct stream *s, struct reader *body, struct entry *n,
		     struct err *e)
{
	struct slice target = rd_rest(body);

	if (target.len == 0 ||
	    !slice_to_str(target, n->target, sizeof(n->target)))
		return damaged(e);
	digest(n, target);
	return read_end(next_item(s, body, e), body, n, e);
}

static int read_header(struct stream *s, struct err *e)
{
	struct reader in;

	if (take(s, strlen(ARCHIVE_MAGIC) + sizeof(uint32_t), &in, e) < 0)
		return -1;
	if (!slice_eq(rd_take(&in, strlen(ARCHIVE_MAGIC)), S(ARCHIVE_MAGIC)) ||
	    rd_be32(&in) != ARCHIVE_VERSION)
		return err_set(
			e, ERR_INVALID,
			"the archive of changes is damaged, or from a later version of airlock");
	return 0;
}

static bool is_name(const struct stream *s, const struct entry *n)
{
	bool is_dot = strcmp(n->name, ".") == 0;

	if (s->depth == 0)
		return is_dot && n->kind == ITEM_FOLDER;
	return !is_dot && n->name[0] != '\0' && strcmp(n->name, "..") != 0 &&
	       strchr(n->name, '/') == NULL;
}

int stream_next(struct stream *s, struct entry *out, struct err *e)
{
	struct reader body;

	if (s->depth == 0 && read_header(s, e) < 0)
		return -1;

	int kind = next_item(s, &body, e);
	if (kind < 0)
		return -1;
	*out = (struct entry){(enum archive_item)kind, .digest = FNV_BASIS};
	if (kind == ITEM_END && s->depth > 0) {
		s->depth--;
		return read_end(kind, &body, out, e);
	}
	if (!slice_to_str(rd_str8(&body), out->name, sizeof(out->name)) ||
	    !is_name(s, out))
		return damaged(e);
	switch (kind) {
	case ITEM_FOLDER:
		out->opaque = rd_u8(&body) != 0;
		return rd_done(&body) && s->depth++ < ARCHIVE_DEPTH_MAX
			       ? 0
			       : damaged(e);
	case ITEM_FILE:
		return read_file(s, &body, out, e);
	case ITEM_SYMLINK:
		return read_link(s, &body, out, e);
	default:
		return kind == ITEM_REMOVED && rd_done(&body) ? 0 : damaged(e);
	}
}
