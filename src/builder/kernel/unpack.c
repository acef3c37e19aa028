#include "builder/kernel/unpack.h"

#include <archive.h>
#include <elf.h>

#include "base/reader.h"
#include "builder/kernel/libarchive.h"

/* Documentation/arch/x86/boot.rst, "The Real-Mode Kernel Header". */
#define BOOT_SETUP_SECTORS 0x1f1
#define BOOT_MAGIC 0x202
#define BOOT_PAYLOAD_OFFSET 0x248
#define BOOT_PAYLOAD_LENGTH 0x24c
#define SECTOR 512

/* Empty unless all of it is inside. */
static struct slice part(struct slice whole, uint64_t offset, uint64_t len)
{
	struct reader r = rd_new(whole);

	rd_take(&r, offset);
	return rd_take(&r, len);
}

static bool load(struct slice whole, uint64_t offset, void *out, size_t size)
{
	struct slice found = part(whole, offset, size);

	if (found.len != size)
		return false;
	memcpy(out, found.ptr, size);
	return true;
}

static bool load_header(struct slice file, Elf64_Ehdr *out)
{
	return load(file, 0, out, sizeof(*out)) &&
	       memcmp(out->e_ident, ELFMAG, SELFMAG) == 0 &&
	       out->e_ident[EI_CLASS] == ELFCLASS64;
}

int unpack_stream(struct slice in, struct buf *out, struct err *e)
{
	AUTO(archive_freep) struct archive *a = archive_reader();
	struct archive_entry *entry = NULL;

	archive_read_support_format_raw(a);
	if (archive_read_open_memory(a, in.ptr, in.len) != ARCHIVE_OK ||
	    archive_read_next_header(a, &entry) != ARCHIVE_OK)
		return archive_failed(a, e);
	return archive_read_member(a, out, e);
}

/* Empty unless this is a bzImage. */
static struct slice bzimage_payload(struct slice image)
{
	uint8_t sectors = 0;
	uint32_t offset = 0, len = 0;

	if (!slice_eq(part(image, BOOT_MAGIC, 4), S("HdrS")) ||
	    !load(image, BOOT_SETUP_SECTORS, &sectors, sizeof(sectors)) ||
	    !load(image, BOOT_PAYLOAD_OFFSET, &offset, sizeof(offset)) ||
	    !load(image, BOOT_PAYLOAD_LENGTH, &len, sizeof(len)) || len < 4)
		return S("");

	struct slice payload =
		part(image, (sectors + 1ul) * SECTOR + offset, len);
	/* The unpacked size follows the stream; in gzip it is a part of it. */
	if (slice_starts(payload, S("\x1f\x8b")))
		return payload;
	return slice_head(payload, len - 4);
}

int unpack_vmlinux(struct slice image, struct buf *out, struct err *e)
{
	struct slice payload = bzimage_payload(image);
	Elf64_Ehdr header;

	if (unpack_stream(payload.len > 0 ? payload : image, out, e) < 0)
		return -1;
	if (!load_header(buf_slice(out), &header) || header.e_type != ET_EXEC ||
	    header.e_machine != EM_X86_64)
		return err_set(
			e, ERR_INVALID,
			"not an x86-64 kernel, as an ELF file or a bzImage");
	return 0;
}

static bool load_section(struct slice file, const Elf64_Ehdr *header,
			 size_t index, Elf64_Shdr *out)
{
	return load(slice_skip(file, header->e_shoff), index * sizeof(*out),
		    out, sizeof(*out));
}

struct slice elf_section(struct slice file, const char *name)
{
	Elf64_Ehdr header;
	Elf64_Shdr section;

	if (!load_header(file, &header) ||
	    !load_section(file, &header, header.e_shstrndx, &section))
		return S("");

	struct slice names = part(file, section.sh_offset, section.sh_size);
	struct slice wanted = slice_of(name, strlen(name) + 1);
	for (size_t i = 0; i < header.e_shnum; i++)
		if (load_section(file, &header, i, &section) &&
		    slice_starts(slice_skip(names, section.sh_name), wanted))
			return part(file, section.sh_offset, section.sh_size);
	return S("");
}

struct slice elf_kernel_release(struct slice vmlinux)
{
	const struct slice banner = S("Linux version ");
	struct slice rest = vmlinux;

	while (rest.len > 0) {
		const uint8_t *at =
			memmem(rest.ptr, rest.len, banner.ptr, banner.len);

		if (at == NULL)
			break;
		rest = slice_skip(rest, (size_t)(at - rest.ptr) + banner.len);

		size_t n = 0;
		while (n < rest.len && (ascii_is_alnum(rest.ptr[n]) ||
					slice_has(S(".+-_~"), rest.ptr[n])))
			n++;
		if (n > 0)
			return slice_head(rest, n);
	}
	return S("");
}
