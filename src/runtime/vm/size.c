#include "runtime/vm/size.h"

#include <sched.h>

#include "base/units.h"
#include "runtime/vm/disk.h"

#define MEMORY_TRIAL (64 * MIB)
#define BOOT_TIMEOUT_MS 30000
#define BOOT_TIMEOUT_TRIAL_MS 10000
#define BOOT_TIMEOUT_EMULATED_MS 120000

/* RAM beyond the limit, for the kernel itself and its tables of pages. */
#define KERNEL_BYTES (80 * MIB)
#define KERNEL_SHARE 32

static uint32_t choose_cpus(const struct vm *vm)
{
	uint32_t millicpus = vm->shape->limits.millicpus;
	cpu_set_t set;
	int have = sched_getaffinity(0, sizeof(set), &set) == 0
			   ? MIN(CPU_COUNT(&set), STAMP_CPUS_MOST)
			   : STAMP_CPUS_MOST;
	uint32_t wanted = millicpus > 0 ? (millicpus - 1) / 1000 + 1
			  : vm->trial || vm->vmm->emulated ? 1
							   : VM_CPUS_DEFAULT;

	return MIN(wanted, (uint32_t)have);
}

static uint64_t or_default(uint64_t given, uint64_t otherwise)
{
	return given > 0 ? given : otherwise;
}

static uint64_t at_most(struct vm *vm, const char *what, uint64_t bytes,
			uint64_t most)
{
	char text[UNITS_TEXT_SIZE];

	if (bytes > most)
		runtime_add_caveat(
			&vm->base,
			"the %s limit is lowered to %s, the most that a virtual machine has",
			what, units_format_size(most, text));
	return MIN(bytes, most);
}

void vm_size(struct vm *vm)
{
	const struct runtime_shape *shape = vm->shape;
	uint64_t memory =
		vm->trial ? MEMORY_TRIAL
			  : at_most(vm, "memory",
				    or_default(shape->limits.memory_bytes,
					       VM_MEMORY_DEFAULT),
				    STAMP_MEMORY_MOST);

	vm->stamp.cpus = choose_cpus(vm);
	vm->stamp.ram_mib =
		roundup(memory + memory / KERNEL_SHARE + KERNEL_BYTES,
			2 * MIB) /
		MIB;
	vm->stamp.disk_bytes = disk_size_for(
		at_most(vm, "disk",
			or_default(shape->limits.disk_bytes, VM_DISK_DEFAULT),
			DISK_ROOM_MOST));
	vm->boot_timeout_ms =
		or_default(shape->machine.boot_timeout_ms,
			   vm->vmm->emulated ? BOOT_TIMEOUT_EMULATED_MS
			   : vm->trial	     ? BOOT_TIMEOUT_TRIAL_MS
					     : BOOT_TIMEOUT_MS);
	vm->stamp.memory_bytes = memory;
	vm->stamp.pids = shape->limits.pids;
	vm->base.patience_ms = vm->boot_timeout_ms;
}
