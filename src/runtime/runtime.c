#include "runtime/runtime.h"

#include <string.h>

#include "runtime/namespace.h"
#include "runtime/vm/qemu.h"

/* The strongest first. */
static const struct runtime_ops *const runtimes[] = {&namespace_runtime, &qemu_runtime};

int runtime_select(const char *name, UNUSED const struct runtime_shape *shape,
		   const struct runtime_ops **out, struct err *e)
{
	bool any = name == NULL || strcmp(name, "auto") == 0;

	for (size_t i = 0; i < ARRAY_LEN(runtimes); i++) {
		if (any || strcmp(name, runtimes[i]->name) == 0) {
			*out = runtimes[i];
			return 0;
		}
	}
	return err_set(e, ERR_NOT_FOUND,
		       "no runtime \"%s\": this build has only \"namespace\"",
		       name);
}

int runtime_sweep(int folder, struct err *e)
{
	for (size_t i = 0; i < ARRAY_LEN(runtimes); i++)
		if (runtimes[i]->sweep(folder, e) < 0)
			return -1;
	return 0;
}
