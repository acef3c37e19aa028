#include "vault/master.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "crypto/aead.h"
#include "crypto/crypto.h"

#define KEY_FILE_MAX (4 * KIB)
#define LINE_LEN (2 * AEAD_KEY_LEN + 1) /* as we write one */
#define OPEN_FLAGS (O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

static bool unhex(struct buf *out, struct slice s)
{
	for (size_t i = 0; i + 1 < s.len; i += 2) {
		int high = text_hex_digit(s.ptr[i]);
		int low = text_hex_digit(s.ptr[i + 1]);

		if (high < 0 || low < 0)
			return false;
		buf_u8(out, (uint8_t)(high << 4 | low));
	}
	return true;
}

static struct secret *decode(struct slice text)
{
	AUTO(buf_fini) struct buf key = buf_new_wiped(KEY_FILE_MAX);
	bool ok = text.len == (size_t)2 * AEAD_KEY_LEN
			  ? unhex(&key, text)
			  : text_unbase64(&key, text);

	if (!ok || buf_len(&key) != AEAD_KEY_LEN)
		return NULL;
	return secret_new(buf_slice(&key));
}

/* Skips any line that is no key, such as one whose writing was cut off. */
static struct secret *next_key(struct slice *rest)
{
	struct secret *key = NULL;

	while (key == NULL && rest->len > 0)
		key = decode(slice_trim(slice_cut(rest, '\n')));
	return key;
}

/* fd is what open() has just returned. Fails unless the text has a key. */
static int read_text(int fd, const char *path, struct buf *text, struct err *e)
{
	struct stat st;

	if (fd < 0 && errno == ENOENT)
		return err_set(e, ERR_NOT_FOUND, "the master key %s is missing",
			       path);
	if (fd < 0 || fstat(fd, &st) < 0)
		return err_sys(e, "the master key %s", path);
	if (!S_ISREG(st.st_mode))
		return err_set(e, ERR_INVALID,
			       "the master key %s is not a regular file", path);
	if (st.st_mode & (S_IRWXO | S_IWGRP))
		return err_set(e, ERR_DENIED,
			       "the master key %s is open to other users; "
			       "chmod 600 it",
			       path);
	if ((size_t)st.st_size <= KEY_FILE_MAX && fd_read_all(fd, text, e) < 0)
		return err_wrap(e, "the master key %s", path);

	struct slice rest = buf_slice(text);
	AUTO(secret_freep) struct secret *first = next_key(&rest);
	if (first == NULL)
		return err_set(e, ERR_INVALID,
			       "the master key %s is not %d bytes in "
			       "hexadecimal or base64, as `openssl rand -hex "
			       "%d` writes",
			       path, AEAD_KEY_LEN, AEAD_KEY_LEN);
	return 0;
}

static bool opens(const struct secret *key, struct slice context,
		  struct slice sealed)
{
	AUTO(secret_freep)
	struct secret *plain = aead_open(key, context, sealed);

	return plain != NULL;
}

int master_key_find(const char *path, struct slice context, struct slice sealed,
		    struct secret **out, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(KEY_FILE_MAX);
	AUTO(closep) int fd = open(path, O_RDONLY | OPEN_FLAGS);
	struct secret *next = NULL;

	if (read_text(fd, path, &text, e) < 0)
		return -1;
	struct slice rest = buf_slice(&text);
	*out = next_key(&rest);
	while (rest.len > 0 && !opens(*out, context, sealed) &&
	       (next = next_key(&rest)) != NULL) {
		secret_free(*out);
		*out = next;
	}
	return 0;
}

int master_key_read(const char *path, struct secret **out, struct err *e)
{
	return master_key_find(path, S(""), S(""), out, e);
}

static struct secret *random_key(void)
{
	uint8_t bytes[AEAD_KEY_LEN];

	crypto_random(bytes, sizeof(bytes));
	struct secret *key = secret_new(slice_of(bytes, sizeof(bytes)));
	explicit_bzero(bytes, sizeof(bytes));
	return key;
}

/* Writes so many line ends, then the key's line, and waits for the disk. */
static int write_key(int fd, const char *path, size_t gap,
		     const struct secret *key, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(KEY_FILE_MAX);

	while (gap-- > 0)
		buf_u8(&text, '\n');
	text_hex(&text, secret_expose(key));
	buf_u8(&text, '\n');
	if (fd_write_all(fd, buf_slice(&text), e) < 0)
		return err_wrap(e, "%s", path);
	return fsync(fd) < 0 ? err_sys(e, "sync %s", path) : 0;
}

static int write_new_key(const char *path, struct err *e)
{
	AUTO(secret_freep) struct secret *key = random_key();
	AUTO(closep)
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		return err_sys(e, "create %s", path);
	return write_key(fd, path, 0, key, e);
}

static int sync_parent(const char *path, struct err *e)
{
	AUTO(freep) char *copy = xstrdup(path);
	AUTO(closep)
	int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || fsync(fd) < 0)
		return err_sys(e, "sync the folder of %s", path);
	return 0;
}

int master_key_create(const char *path, struct err *e)
{
	AUTO(freep) char *draft = xasprintf("%s.new", path);

	unlink(draft); /* left by a crash, with nothing sealed under it */
	int result = write_new_key(draft, e);
	if (result == 0 && link(draft, path) < 0)
		result = err_sys(e, "create %s", path);
	unlink(draft);
	return result < 0 ? -1 : sync_parent(path, e);
}

int master_file_open(const char *path, struct master_file *out, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(KEY_FILE_MAX);
	int fd = open(path, O_RDWR | OPEN_FLAGS);
	struct secret *key = NULL;

	*out = (struct master_file){path, fd, .writable = fd >= 0};
	if (fd < 0)
		out->fd = open(path, O_RDONLY | OPEN_FLAGS);
	/* The vault of another state folder may share the file. */
	if (out->writable && flock(fd, LOCK_EX | LOCK_NB) < 0)
		return err_sys(e, "lock the master key %s", path);
	if (read_text(out->fd, path, &text, e) < 0)
		return -1;
	/* Whoever added the newest key may not have waited for the disk. */
	if (fsync(out->fd) < 0 && errno != EROFS && errno != EINVAL)
		return err_sys(e, "sync %s", path);
	for (struct slice rest = buf_slice(&text);
	     (key = next_key(&rest)) != NULL; out->nkeys++) {
		secret_free(out->newest);
		out->newest = key;
	}
	return 0;
}

void master_file_close(struct master_file *f)
{
	closep(&f->fd);
	secret_freep(&f->newest);
}

/* On a line of its own, and clear of the bytes that a lone key would take. */
static int append_newest(struct master_file *f, struct err *e)
{
	off_t end = lseek(f->fd, 0, SEEK_END);

	if (end < 0)
		return err_sys(e, "%s", f->path);
	size_t gap = (size_t)MAX(1, LINE_LEN - end);
	if ((size_t)end + gap + LINE_LEN > KEY_FILE_MAX)
		return err_set(e, ERR_LIMIT, "%s has no room for another key",
			       f->path);
	return write_key(f->fd, f->path, gap, f->newest, e);
}

int master_file_add(struct master_file *f, struct err *e)
{
	secret_free(f->newest);
	f->newest = random_key();
	f->nkeys++;
	return append_newest(f, e);
}

int master_file_drop_old(struct master_file *f, struct err *e)
{
	/* Its only copy may lie where the first line is about to go. */
	if (append_newest(f, e) < 0)
		return -1;
	if (lseek(f->fd, 0, SEEK_SET) < 0)
		return err_sys(e, "%s", f->path);
	if (write_key(f->fd, f->path, 0, f->newest, e) < 0)
		return -1;
	if (ftruncate(f->fd, LINE_LEN) < 0 || fsync(f->fd) < 0)
		return err_sys(e, "shorten %s", f->path);
	f->nkeys = 1;
	return 0;
}
