/* A kernel and its modules, out of whatever they were compressed with. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#define KERNEL_FILE_MAX (512 * MIB)

/* Appends the content of a gzip, xz, zstd or lz4 stream, or `in` as it is. */
MUST_CHECK int unpack_stream(struct slice in, struct buf *out, struct err *e);

/*
 * Appends the x86-64 ELF executable that `image`, which may be a bzImage, is.
 */
MUST_CHECK int unpack_vmlinux(struct slice image, struct buf *out,
			      struct err *e);

/* The named section of a 64-bit ELF file; empty if there is none. */
struct slice elf_section(struct slice file, const char *name);

/* The release that an ELF kernel's banner names; empty if there is none. */
struct slice elf_kernel_release(struct slice vmlinux);
