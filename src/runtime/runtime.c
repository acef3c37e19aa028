#include "runtime/runtime.h"

#include <string.h>

#include "base/log.h"
#include "runtime/choice.h"
#include "runtime/firecracker/firecracker.h"
#include "runtime/kvm.h"
#include "runtime/namespace.h"
#include "runtime/vm/qemu.h"

static int firecracker_works(const struct runtime_machine *machine,
			     struct err *e)
{
	struct firecracker_programs programs;

	if (firecracker_find(machine, &programs, e) < 0)
		return -1;
	return kvm_probe(&firecracker_vmm, programs.vmm, machine, e);
}

static int qemu_works(const struct runtime_machine *machine, struct err *e)
{
	char program[PATH_MAX];

	if (qemu_find(program, e) < 0)
		return -1;
	return machine->emulate ? 0
				: kvm_probe(&qemu_kvm_vmm, program, machine, e);
}

/* In the order of preference. The last is what is left when no other works. */
static const struct row {
	const struct runtime_ops *ops;
	unsigned rank;
	int (*works)(const struct runtime_machine *machine, struct err *e);
} runtimes[] = {
	{&firecracker_runtime, 2, firecracker_works},
	{&qemu_runtime, 2, qemu_works},
	{&namespace_runtime, 1},
};

static const struct row *row_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(runtimes); i++)
		if (strcmp(name, runtimes[i].ops->name) == 0)
			return &runtimes[i];
	return NULL;
}

unsigned runtime_rank(const char *name)
{
	const struct row *row = name != NULL ? row_named(name) : NULL;

	return row != NULL ? row->rank : 0;
}

const struct runtime_ops *
runtime_strongest(const struct runtime_machine *machine, struct err *why)
{
	AUTO(kernel_close) struct kernel kernel = {-1, -1};
	const struct row *row = runtimes;

	if (kernel_open(machine->home, &kernel, why) < 0 ||
	    tun_reachable(why) < 0)
		return &namespace_runtime;
	while (row->works != NULL && row->works(machine, why) < 0)
		row++;
	if (row->works != NULL)
		*why = (struct err){0};
	return row->ops;
}

/* On "host" there is no choice to tell of. */
static const struct runtime_ops *choose(const struct runtime_shape *shape)
{
	const struct runtime_ops *ops = &namespace_runtime;
	struct err why = {.text = "a microVM takes no --mount"};

	if (shape->template == NULL)
		return ops;
	if (shape->mount_count == 0)
		ops = runtime_strongest(&shape->machine, &why);

	struct slice text = slice_str(why.text);
	struct slice reason = slice_cut(&text, '\n');
	if (reason.len == 0)
		log_say("using the %s runtime", ops->name);
	else
		log_say("using the %s runtime, which shares this machine's kernel: %.*s",
			ops->name, SLICE_FMT(reason));
	return ops;
}

int runtime_select(const char *name, const struct runtime_shape *shape,
		   const struct runtime_ops **out, struct err *e)
{
	if (name == NULL || strcmp(name, "auto") == 0) {
		*out = choose(shape);
		return 0;
	}

	const struct row *row = row_named(name);
	if (row == NULL)
		return err_set(
			e, ERR_NOT_FOUND,
			"no runtime \"%s\": there are auto, firecracker, qemu and namespace",
			name);
	*out = row->ops;
	return 0;
}

int runtime_sweep(int folder, struct err *e)
{
	for (size_t i = 0; i < ARRAY_LEN(runtimes); i++)
		if (runtimes[i].ops->sweep(folder, e) < 0)
			return -1;
	return 0;
}
