#include "vault/master.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "crypto/aead.h"
#include "crypto/crypto.h"

#define KEY_FILE_MAX 256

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

int master_key_read(const char *path, struct secret **out, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(KEY_FILE_MAX);
	AUTO(closep)
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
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
	if (st.st_size <= KEY_FILE_MAX && fd_read_all(fd, &text, e) < 0)
		return err_wrap(e, "the master key %s", path);
	*out = decode(slice_trim(buf_slice(&text)));
	if (*out == NULL)
		return err_set(e, ERR_INVALID,
			       "the master key %s is not %d bytes in "
			       "hexadecimal or base64, as `openssl rand -hex "
			       "%d` writes",
			       path, AEAD_KEY_LEN, AEAD_KEY_LEN);
	return 0;
}

static int write_new_key(const char *path, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(KEY_FILE_MAX);
	AUTO(closep)
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	uint8_t key[AEAD_KEY_LEN];

	if (fd < 0)
		return err_sys(e, "create %s", path);
	crypto_random(key, sizeof(key));
	text_hex(&text, slice_of(key, sizeof(key)));
	explicit_bzero(key, sizeof(key));
	buf_u8(&text, '\n');
	if (fd_write_all(fd, buf_slice(&text), e) < 0)
		return err_wrap(e, "%s", path);
	return fsync(fd) < 0 ? err_sys(e, "sync %s", path) : 0;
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
