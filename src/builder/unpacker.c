#include "builder/unpacker.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/jail.h"
#include "builder/entry.h"

#define CHUNK (128 * KIB)
#define MEMORY_BYTES (1024 * MIB)
#define CPU_LIMIT_S 3600
#define DESCRIPTORS 8

static uint8_t input[CHUNK], output[CHUNK];

static la_ssize_t on_read(struct archive *a, UNUSED void *arg,
			  const void **data)
{
	ssize_t len =
		TEMP_FAILURE_RETRY(read(STDIN_FILENO, input, sizeof(input)));

	if (len < 0)
		archive_set_error(a, errno, "%s", strerror(errno));
	*data = input;
	return len;
}

static int damaged(struct archive *a, struct err *e)
{
	const char *why = archive_error_string(a);

	return err_set(e, ERR_INVALID,
		       "not a tar archive, or a damaged one: %s",
		       why != NULL ? why : "it ends too soon");
}

static int send_entry(const struct tar_entry *entry, struct err *e)
{
	struct buf encoded = buf_over(output, sizeof(output));

	entry_write(&encoded, entry);
	return fd_write_all(STDOUT_FILENO, buf_slice(&encoded), e);
}

static enum entry_kind kind_of(struct archive_entry *header)
{
	if (archive_entry_hardlink(header) != NULL)
		return ENTRY_HARDLINK;
	switch (archive_entry_filetype(header)) {
	case AE_IFREG:
		return ENTRY_FILE;
	case AE_IFDIR:
		return ENTRY_FOLDER;
	case AE_IFLNK:
		return ENTRY_SYMLINK;
	case AE_IFIFO:
		return ENTRY_FIFO;
	case AE_IFCHR:
		return ENTRY_CHARACTER_DEVICE;
	default:
		return ENTRY_OTHER;
	}
}

static uint32_t clamp(int64_t n, uint32_t most)
{
	return n < 0 ? 0 : (uint32_t)MIN(n, most);
}

static int describe(struct archive_entry *header, struct tar_entry *out,
		    struct err *e)
{
	enum entry_kind kind = kind_of(header);
	int64_t size = kind == ENTRY_FILE ? archive_entry_size(header) : 0;

	*out = (struct tar_entry){
		.kind = kind,
		.path = slice_str(archive_entry_pathname(header)),
		.link = slice_str(kind == ENTRY_HARDLINK
					  ? archive_entry_hardlink(header)
					  : archive_entry_symlink(header)),
		.mode = (uint16_t)archive_entry_perm(header),
		.uid = clamp(archive_entry_uid(header), UINT32_MAX - 1),
		.gid = clamp(archive_entry_gid(header), UINT32_MAX - 1),
		.mtime = clamp(archive_entry_mtime(header), INT32_MAX),
		.major = (uint32_t)archive_entry_rdevmajor(header),
		.minor = (uint32_t)archive_entry_rdevminor(header),
		.size = (uint64_t)size,
	};
	if (out->path.len >= PATH_MAX || out->link.len >= PATH_MAX)
		return err_set(e, ERR_INVALID, "an entry has too long a path");
	return 0;
}

/* In pieces, each an entry with no path, so that a failure can follow any. */
static int send_contents(struct archive *a, uint64_t left, struct err *e)
{
	static uint8_t data[CHUNK];

	while (left > 0) {
		la_ssize_t len = archive_read_data(a, data, MIN(left, CHUNK));
		struct tar_entry piece = {ENTRY_FILE, .size = (uint64_t)len};

		if (len <= 0)
			return damaged(a, e);
		if (send_entry(&piece, e) < 0 ||
		    fd_write_all(STDOUT_FILENO, slice_of(data, (size_t)len),
				 e) < 0)
			return -1;
		left -= piece.size;
	}
	return 0;
}

static int send_all(struct archive *a, struct err *e)
{
	struct archive_entry *header = NULL;
	struct tar_entry entry;
	int result;

	if (archive_read_open(a, NULL, NULL, on_read, NULL) != ARCHIVE_OK)
		return damaged(a, e);
	/* It warns of names that are not ASCII, and keeps their bytes. */
	while ((result = archive_read_next_header(a, &header)) == ARCHIVE_OK ||
	       result == ARCHIVE_WARN)
		if (describe(header, &entry, e) < 0 ||
		    send_entry(&entry, e) < 0 ||
		    send_contents(a, entry.size, e) < 0)
			return -1;
	if (result != ARCHIVE_EOF)
		return damaged(a, e);
	return send_entry(&(struct tar_entry){ENTRY_END}, e);
}

static int enter_jail(struct err *e)
{
	struct jail_limits limits = {MEMORY_BYTES, DESCRIPTORS};
	struct rlimit cpu = {CPU_LIMIT_S, CPU_LIMIT_S};

	/* Fails only under a lower limit. */
	setrlimit(RLIMIT_CPU, &cpu);
	return jail_enter_sendless(&limits, e);
}

int unpacker_main(void)
{
	struct archive *a = archive_read_new();
	struct err e;

	REQUIRE(a != NULL);
	archive_read_support_filter_bzip2(a);
	archive_read_support_filter_gzip(a);
	archive_read_support_filter_xz(a);
	archive_read_support_filter_zstd(a);
	archive_read_support_format_tar(a);

	bool failed = enter_jail(&e) < 0 || send_all(a, &e) < 0;
	if (failed) {
		struct tar_entry failure = {ENTRY_FAILURE,
					    .link = slice_str(e.text)};
		UNUSED int unheard = send_entry(&failure, &e);
	}
	archive_read_free(a);
	return failed;
}
