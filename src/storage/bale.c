#include "storage/bale.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "runtime/subids.h"
#include "storage/digest.h"

/* Then u8 format, u8 enum bale_owners, and the hash of all before itself. */
#define MARK "airlock backup"
#define FORMAT 1
#define TRAILER_LEN (sizeof(MARK) - 1 + 2 + DIGEST_LEN)
#define BLOCK_LEN MIB
/* Of one file. libarchive reads nothing beyond a header of over 1 MiB. */
#define ATTRIBUTES_MAX (256 * KIB)
#define ATTRIBUTE_OVERHEAD 32
/* Its other way to write attributes changes names that are not ASCII. */
#define TAR_OPTIONS "hdrcharset=BINARY,xattrheader=LIBARCHIVE"

struct bale {
	int fd;
	enum bale_owners owners;
	struct archive *tar, *disk;
	struct archive_entry_linkresolver *links;
	EVP_MD_CTX *hash;
	uint8_t block[BLOCK_LEN];
};

enum bale_owners bale_our_owners(void)
{
	struct subids ids;

	if (geteuid() == 0)
		return BALE_HOST_IDS;
	return subids_find(&ids) ? BALE_SANDBOX_IDS : BALE_OWN_ID;
}

/*
 * For the folders of mode 0 that overlays have. Where a user namespace cannot
 * be had, such files are reported as left out.
 */
static int gain_power_over_own(struct err *e)
{
	AUTO(freep) char *user = xasprintf("%u %u 1", geteuid(), geteuid());
	AUTO(freep) char *group = xasprintf("%u %u 1", getegid(), getegid());

	if (unshare(CLONE_NEWUSER) < 0)
		return 0;
	if (file_write(AT_FDCWD, "/proc/self/setgroups", S("deny"), 0, e) < 0 ||
	    file_write(AT_FDCWD, "/proc/self/uid_map", slice_str(user), 0, e) <
		    0)
		return -1;
	return file_write(AT_FDCWD, "/proc/self/gid_map", slice_str(group), 0,
			  e);
}

int bale_run(int (*job)(void *arg, struct err *e), void *arg, struct err *e)
{
	struct subids ids;

	if (geteuid() == 0)
		return job(arg, e);
	if (subids_find(&ids))
		return subids_run(&ids, job, arg, e);
	return gain_power_over_own(e) < 0 ? -1 : job(arg, e);
}

static void archive_freep(struct archive **a)
{
	archive_free(*a);
}

static void entry_freep(struct archive_entry **entry)
{
	archive_entry_free(*entry);
}

static int failed(struct archive *a, struct err *e)
{
	const char *why = archive_error_string(a);

	return err_set(e, ERR_FAILED, "%s", why != NULL ? why : "damaged");
}

static int emit(struct bale *b, struct slice s, struct err *e)
{
	digest_add(b->hash, s);
	return fd_write_all(b->fd, s, e);
}

static la_ssize_t on_write(struct archive *a, void *b, const void *bytes,
			   size_t len)
{
	struct err e;

	if (emit(b, slice_of(bytes, len), &e) == 0)
		return (la_ssize_t)len;
	archive_set_error(a, e.sys, "%s", e.text);
	return -1;
}

void bale_forget_links(struct bale *b)
{
	archive_entry_linkresolver_free(b->links);
	b->links = archive_entry_linkresolver_new();
	REQUIRE(b->links != NULL);
	archive_entry_linkresolver_set_strategy(b->links, ARCHIVE_FORMAT_TAR);
}

int bale_new(int fd, enum bale_owners owners, struct bale **out, struct err *e)
{
	AUTO(bale_freep) struct bale *b = NEW(struct bale);

	b->fd = fd;
	b->owners = owners;
	b->hash = digest_start();
	b->tar = archive_write_new();
	b->disk = archive_read_disk_new();
	REQUIRE(b->tar != NULL && b->disk != NULL);
	bale_forget_links(b);
	if (archive_write_set_format_pax(b->tar) != ARCHIVE_OK ||
	    archive_write_set_options(b->tar, TAR_OPTIONS) != ARCHIVE_OK ||
	    archive_write_set_bytes_per_block(b->tar, 64 * KIB) != ARCHIVE_OK ||
	    archive_write_open(b->tar, b, NULL, on_write, NULL) != ARCHIVE_OK)
		return failed(b->tar, e);
	*out = TAKE(b);
	return 0;
}

void bale_freep(struct bale **b)
{
	if (*b == NULL)
		return;
	archive_free((*b)->tar);
	archive_free((*b)->disk);
	archive_entry_linkresolver_free((*b)->links);
	digest_freep(&(*b)->hash);
	free(TAKE(*b));
}

/* A hole is not read, and tar leaves it out. A file that shrinks is padded. */
static int add_content(struct bale *b, int fd, off_t size, struct err *e)
{
	static uint8_t zeros[BLOCK_LEN];

	for (off_t at = 0, data = 0; at < size;) {
		size_t len = (size_t)MIN(size - at, (off_t)BLOCK_LEN);
		const uint8_t *bytes = b->block;
		ssize_t n = 0;

		if (data <= at && (data = lseek(fd, at, SEEK_DATA)) < 0)
			data = errno == ENXIO ? size : at;
		if (data > at) {
			bytes = zeros;
			n = MIN((off_t)len, data - at);
		} else if ((n = pread(fd, b->block, len, at)) <= 0) {
			return n < 0 ? err_sys(e, "read") : 0;
		}
		if (archive_write_data(b->tar, bytes, (size_t)n) < 0)
			return failed(b->tar, e);
		at += n;
	}
	return 0;
}

static bool shed_attributes(struct archive_entry *entry)
{
	const char *name = NULL;
	const void *value = NULL;
	size_t len = 0, total = 0;

	archive_entry_xattr_reset(entry);
	while (archive_entry_xattr_next(entry, &name, &value, &len) ==
	       ARCHIVE_OK)
		total += ATTRIBUTE_OVERHEAD + strlen(name) + len;
	if (total > ATTRIBUTES_MAX)
		archive_entry_xattr_clear(entry);
	return total > ATTRIBUTES_MAX;
}

int bale_add(struct bale *b, const char *path, const struct stat *st, int fd,
	     const char *target, struct err *e)
{
	AUTO(entry_freep) struct archive_entry *entry = archive_entry_new();
	struct archive_entry *spare = NULL; /* for other formats than tar */

	REQUIRE(entry != NULL);
	archive_entry_copy_pathname(entry, path);
	archive_entry_copy_stat(entry, st);
	if (target != NULL)
		archive_entry_copy_symlink(entry, target);
	/* Attributes and holes. Given a descriptor, it opens no path. */
	if (fd >= 0 && archive_read_disk_entry_from_file(b->disk, entry, fd,
							 st) < ARCHIVE_WARN)
		return failed(b->disk, e);

	bool has_shed = shed_attributes(entry);
	archive_entry_linkify(b->links, &entry, &spare);
	if (archive_write_header(b->tar, entry) < ARCHIVE_WARN)
		return failed(b->tar, e);
	if (S_ISREG(st->st_mode) && archive_entry_hardlink(entry) == NULL &&
	    add_content(b, fd, st->st_size, e) < 0)
		return -1;
	return has_shed;
}

int bale_finish(struct bale *b, struct err *e)
{
	const uint8_t kind[] = {FORMAT, (uint8_t)b->owners};

	if (archive_write_close(b->tar) != ARCHIVE_OK)
		return failed(b->tar, e);
	if (emit(b, S(MARK), e) < 0 ||
	    emit(b, slice_of(kind, sizeof(kind)), e) < 0)
		return -1;

	struct digest d = digest_finish(b->hash);
	return fd_write_all(b->fd, slice_of(d.bytes, DIGEST_LEN), e);
}

static int hash_start(int fd, off_t len, struct digest *out, struct err *e)
{
	AUTO(digest_freep) EVP_MD_CTX *hash = digest_start();
	AUTO(freep) uint8_t *block = xmalloc(BLOCK_LEN);

	for (off_t at = 0; at < len;) {
		ssize_t n = pread(fd, block,
				  (size_t)MIN(len - at, (off_t)BLOCK_LEN), at);

		if (n <= 0)
			return err_sys(e, "read");
		digest_add(hash, slice_of(block, (size_t)n));
		at += n;
	}
	*out = digest_finish(hash);
	return 0;
}

int bale_verify(int fd, enum bale_owners *owners, struct err *e)
{
	off_t size = lseek(fd, 0, SEEK_END);
	uint8_t trailer[TRAILER_LEN];
	const uint8_t *kind = &trailer[strlen(MARK)];
	struct digest found;

	if (size < 0)
		return err_sys(e, "seek");
	if (pread(fd, trailer, TRAILER_LEN, size - (off_t)TRAILER_LEN) !=
		    TRAILER_LEN ||
	    !slice_starts(slice_of(trailer, TRAILER_LEN), S(MARK)))
		return err_set(e, ERR_INVALID,
			       "it is no backup of airlock's, or is cut short");
	if (kind[0] != FORMAT)
		return err_set(
			e, ERR_INVALID,
			"it is of format %u, and this airlock reads format %d",
			kind[0], FORMAT);
	if (hash_start(fd, size - DIGEST_LEN, &found, e) < 0)
		return -1;
	if (memcmp(found.bytes, &trailer[TRAILER_LEN - DIGEST_LEN],
		   DIGEST_LEN) != 0)
		return err_set(e, ERR_INVALID, "it is damaged");
	*owners = kind[1];
	return 0;
}

static int unpack_content(struct archive *tar, struct archive *disk,
			  struct err *e)
{
	const void *bytes = NULL;
	la_int64_t at = 0;
	size_t len = 0;
	int status = 0;

	while ((status = archive_read_data_block(tar, &bytes, &len, &at)) ==
	       ARCHIVE_OK)
		if (archive_write_data_block(disk, bytes, len, at) < 0)
			return failed(disk, e);
	return status != ARCHIVE_EOF ? failed(tar, e) : 0;
}

/* One sandbox's oddity must not cost everyone the restore. */
static int unpack_entry(struct archive *tar, struct archive *disk,
			struct archive_entry *entry, uint64_t *flawed,
			struct err *e)
{
	if (archive_write_header(disk, entry) != ARCHIVE_OK)
		return failed(disk, e);
	if (unpack_content(tar, disk, e) < 0)
		return -1;

	int status = archive_write_finish_entry(disk);
	if (status == ARCHIVE_OK)
		return 0;
	failed(disk, e);
	if (status != ARCHIVE_WARN)
		return -1;
	log_say("%.300s: %s", archive_entry_pathname(entry), e->text);
	++*flawed;
	return 0;
}

int bale_unpack(int fd, bool keep_owners, uint64_t *flawed, struct err *e)
{
	AUTO(archive_freep) struct archive *tar = archive_read_new();
	AUTO(archive_freep) struct archive *disk = archive_write_disk_new();
	struct archive_entry *entry = NULL;
	int status = 0;

	REQUIRE(tar != NULL && disk != NULL);
	archive_read_support_format_tar(tar);
	archive_write_disk_set_options(
		disk, ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME |
			      ARCHIVE_EXTRACT_XATTR | ARCHIVE_EXTRACT_ACL |
			      ARCHIVE_EXTRACT_SECURE_SYMLINKS |
			      ARCHIVE_EXTRACT_SECURE_NODOTDOT |
			      ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS |
			      (keep_owners ? ARCHIVE_EXTRACT_OWNER : 0));
	if (lseek(fd, 0, SEEK_SET) < 0)
		return err_sys(e, "seek");
	if (archive_read_open_fd(tar, fd, BLOCK_LEN) != ARCHIVE_OK)
		return failed(tar, e);
	while ((status = archive_read_next_header(tar, &entry)) == ARCHIVE_OK ||
	       status == ARCHIVE_WARN)
		if (unpack_entry(tar, disk, entry, flawed, e) < 0)
			return err_wrap(e, "%.200s",
					archive_entry_pathname(entry));
	if (status != ARCHIVE_EOF)
		return failed(tar, e);
	return archive_write_close(disk) != ARCHIVE_OK ? failed(disk, e) : 0;
}
