#include "runtime/runtime.h"

#include <string.h>

#include "base/log.h"
#include "runtime/choice.h"
#include "runtime/firecracker/firecracker.h"
#include "runtime/kvm.h"
#include "runtime/namespace.h"
#include "runtime/vm/disk.h"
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

/* What every microVM needs. */
static int microvms_work(const struct runtime_machine *machine, struct err *e)
{
	AUTO(kernel_close) struct kernel kernel = {-1, -1};
	char formatter[PATH_MAX];

	if (kernel_open(machine->home, &kernel, e) < 0 || tun_reachable(e) < 0)
		return -1;
	return disk_find_formatter(formatter, e);
}

bool runtime_works(const char *name, const struct runtime_machine *machine)
{
	const struct row *row = row_named(name);
	struct err ignored;

	return row != NULL &&
	       (row->works == NULL || (microvms_work(machine, &ignored) == 0 &&
				       row->works(machine, &ignored) == 0));
}

/* As against something broken, or a call that failed and may not next time. */
static bool is_a_lack(const struct err *e)
{
	return e->sys == 0 && e->code != ERR_INVALID;
}

static const struct runtime_ops *undecided(struct err *e)
{
	err_prefix(e, "cannot choose a runtime (--runtime names one)");
	return NULL;
}

const struct runtime_ops *
runtime_strongest(const struct runtime_machine *machine, struct err *why)
{
	struct firecracker_programs programs;
	const struct row *row = runtimes;
	struct err e;

	if (machine->firecracker != NULL &&
	    firecracker_find(machine, &programs, why) < 0)
		return undecided(why);
	if (microvms_work(machine, why) < 0)
		return is_a_lack(why) ? &namespace_runtime : undecided(why);

	/* That a VMM fails says more than that another is not installed. */
	why->code = ERR_NOT_FOUND;
	for (; row->works != NULL && row->works(machine, &e) < 0; row++) {
		if (why->code == ERR_NOT_FOUND || !is_a_lack(&e))
			*why = e;
		if (!is_a_lack(&e))
			return undecided(why);
	}
	if (row->works != NULL)
		*why = (struct err){0};
	return row->ops;
}

/* On "host" there is no choice to tell of. */
static const struct runtime_ops *choose(const struct runtime_shape *shape,
					struct err *e)
{
	const struct runtime_ops *ops = &namespace_runtime;
	struct err why = {.text = "a microVM takes no --mount"};

	if (shape->template == NULL)
		return ops;
	if (shape->mount_count == 0)
		ops = runtime_strongest(&shape->machine, &why);
	if (ops == NULL) {
		*e = why;
		return NULL;
	}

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
		*out = choose(shape, e);
		return *out != NULL ? 0 : -1;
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
