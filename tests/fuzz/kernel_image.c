/* Any bytes as a kernel and as a module: what is found lies inside them. */
#include "builder/kernel/unpack.h"
#include "fuzz/fuzz.h"

static void check_inside(struct slice part, struct slice whole)
{
	REQUIRE(part.len == 0 ||
		(part.ptr >= whole.ptr &&
		 part.ptr + part.len <= whole.ptr + whole.len));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf out = buf_new(MIB);
	struct slice in = slice_of(data, size);
	struct err e;

	check_inside(elf_section(in, ".modinfo"), in);
	check_inside(elf_kernel_release(in), in);
	if (unpack_vmlinux(in, &out, &e) == 0)
		REQUIRE(slice_starts(buf_slice(&out), S("\177ELF")));
	return 0;
}
