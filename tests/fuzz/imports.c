/* The list of imported secrets. */
#include "command/imports.h"

#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(imports_fini) struct imports list = {0};
	struct err e;

	if (imports_parse(slice_of(data, size), &list, &e) < 0)
		return 0;
	while (list.first != NULL) {
		REQUIRE(imports_find(&list, list.first->file,
				     list.first->key) == list.first->secret);
		imports_forget(&list, list.first->secret);
	}
	return 0;
}
