#include "runtime/vm/qemu.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/mem.h"
#include "runtime/kvm.h"
#include "runtime/program.h"
#include "runtime/vm/qemu_state.h"

#define PROGRAM "qemu-system-x86_64"
#define ARGUMENTS_MAX 80
#define TEXT(number) #number
#define FD(number) "fd=" TEXT(number)

#define TSC_INTERVAL_NS 2000000
#define TSC_SAMPLES 16

#define KERNEL_OPTIONS VM_KERNEL_OPTIONS " reboot=t"
/* Told that it is fast, the kernel would copy memory a byte at a time. */
#define EMULATED_CPU "max,erms=off,fsrm=off"
/* Emulated timers are too uneven for the kernel to check one by another. */
#define EMULATED_OPTIONS " tsc=reliable no_timer_check tsc_early_khz="

/* clang-format off */
static const char *const fixed_arguments[] = {
	"-nodefaults", "-no-user-config", "-no-reboot",
	"-display", "none",
	/* Pages merged with another tenant's would tell what that one holds. */
	"-machine", "microvm,rtc=on,mem-merge=off",
	"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
	"-global", "virtio-mmio.force-legacy=false",
	"-chardev", "stdio,id=console,signal=off",
	"-serial", "chardev:console",
	"-chardev", ("socket,id=control," FD(VM_CONTROL_FD)),
	"-mon", "chardev=control,mode=control",
	"-netdev", ("tap,id=net," FD(VM_TAP_FD)),
	"-device", ("virtio-net-device,netdev=net,mac=" VM_GUEST_MAC),
	"-chardev", ("socket,id=stream," FD(VM_STREAM_FD)),
	"-device", "virtio-serial-device,max_ports=2",
	"-device", "virtserialport,chardev=stream",
};
/* clang-format on */

struct arguments {
	char *items[ARGUMENTS_MAX + 1];
	size_t count;
};

static void arguments_fini(struct arguments *a)
{
	for (size_t i = 0; i < a->count; i++)
		free(a->items[i]);
}

/* Takes the value. */
static void add(struct arguments *a, const char *option, char *value)
{
	REQUIRE(a->count + 2 <= ARGUMENTS_MAX);
	if (option != NULL)
		a->items[a->count++] = xstrdup(option);
	a->items[a->count++] = value;
}

struct moment {
	uint64_t ns, ticks;
};

static uint64_t ticks_now(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	return 0;
#endif
}

/* The tightest of several readings, since any one may be interrupted. */
static struct moment read_clocks(void)
{
	struct moment best = {0};
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < TSC_SAMPLES; i++) {
		struct timespec now;
		uint64_t before = ticks_now();

		clock_gettime(CLOCK_MONOTONIC, &now);
		uint64_t spread = ticks_now() - before;
		if (spread >= least)
			continue;
		least = spread;
		best.ns = (uint64_t)now.tv_sec * 1000000000 +
			  (uint64_t)now.tv_nsec;
		best.ticks = before;
	}
	return best;
}

/* An emulated guest sees our TSC, and may hang if left to time it itself. */
static uint64_t tsc_khz(void)
{
	struct moment start = read_clocks();

	nanosleep(&(struct timespec){.tv_nsec = TSC_INTERVAL_NS}, NULL);
	struct moment end = read_clocks();
	return (end.ticks - start.ticks) * 1000000 / MAX(end.ns - start.ns, 1);
}

static void add_processor(struct arguments *a, const struct vm *vm)
{
	bool emulated = vm->vmm->emulated;

	add(a, "-accel", xstrdup(emulated ? "tcg,tb-size=128" : "kvm"));
	/*
	 * No nested machines, counters of the host's, or fifth level of tables.
	 */
	add(a, "-cpu",
	    xasprintf("%s,vmx=off,svm=off,pmu=off,la57=off",
		      emulated ? EMULATED_CPU : "host"));
	add(a, "-smp", xasprintf("%" PRIu64, vm->stamp.cpus));
	add(a, "-m", xasprintf("%" PRIu64 "M", vm->stamp.ram_mib));
}

static void add_kernel(struct arguments *a, const struct vm *vm)
{
	add(a, "-kernel", xstrdup(VM_KERNEL));
	add(a, "-initrd", xstrdup(VM_INITRAMFS));
	add(a, "-append",
	    vm->vmm->emulated
		    ? xasprintf(KERNEL_OPTIONS EMULATED_OPTIONS "%" PRIu64,
				tsc_khz())
		    : xstrdup(KERNEL_OPTIONS));
}

static void add_saved_memory(struct arguments *a, const struct vm *vm)
{
	add(a, "-object",
	    xasprintf("memory-backend-file,id=" QEMU_RAM ",mem-path=" VM_MEMORY
		      ",share=off,size=%" PRIu64 "M",
		      vm->stamp.ram_mib));
	/* The devices' state comes with neither a heading nor a description. */
	add(a, "-machine",
	    xstrdup("memory-backend=" QEMU_RAM ",suppress-vmdesc=on"));
	add(a, "-global", xstrdup("migration.send-configuration=off"));
	add(a, "-incoming", xstrdup("defer"));
}

/* The drives share one rate. Only a copy outlasts the host, so none flushes. */
static void add_drive(struct arguments *a, const char *id, const char *options,
		      uint64_t bytes_per_s)
{
	add(a, "-drive",
	    xasprintf(
		    "id=%s,%s,if=none,format=raw,file.locking=off,cache=unsafe,"
		    "werror=report,throttling.group=disks,"
		    "throttling.bps-total=%" PRIu64,
		    id, options, bytes_per_s));
	add(a, "-device", xasprintf("virtio-blk-device,drive=%s", id));
}

int qemu_find(char path[static PATH_MAX], struct err *e)
{
	if (program_find(PROGRAM, path))
		return 0;
	return err_set(e, ERR_NOT_FOUND,
		       PROGRAM
		       " is not on PATH; on Debian, install qemu-system-x86");
}

static int find(UNUSED const struct runtime_machine *machine,
		char program[static PATH_MAX], struct err *e)
{
	return qemu_find(program, e);
}

static int start(struct vm *vm, const struct runtime_shape *shape,
		 struct err *e)
{
	AUTO(arguments_fini) struct arguments a = {0};
	uint64_t rate = shape->limits.disk_bytes_per_s;
	bool resumes = vm->memory >= 0;
	char path[PATH_MAX];

	if (qemu_find(path, e) < 0)
		return -1;
	/* It finds its firmware by its own name. */
	add(&a, NULL, xstrdup(path));
	for (size_t i = 0; i < ARRAY_LEN(fixed_arguments); i++)
		add(&a, NULL, xstrdup(fixed_arguments[i]));
	add_processor(&a, vm);
	if (resumes)
		add_saved_memory(&a, vm);
	else
		add_kernel(&a, vm);
	if (!vm->trial) {
		add_drive(&a, "root", "file=" VM_ROOT ",readonly=on", rate);
		add_drive(&a, "disk", "file=" VM_DISK, rate);
	}
	const struct vm_command command = {
		.program = path,
		.argv = (const char *const *)a.items,
		.nearby = {"lib", "share/qemu"},
		.opens_memory_to_write = resumes,
	};
	if (vm_launch(vm, &command, e) < 0)
		return -1;
	return resumes ? qemu_load(vm, e) : 0;
}

const struct vmm qemu_kvm_vmm = {
	.name = "QEMU",
	.transport = VM_SERIAL,
	.overhead_bytes = 128 * MIB,
	.find = find,
	.start = start,
	.freeze = qemu_freeze,
	.save = qemu_save,
};

static const struct vmm emulated_vmm = {
	.name = "QEMU",
	.transport = VM_SERIAL,
	.emulated = true,
	.overhead_bytes = 384 * MIB,
	.find = find,
	.start = start,
	.freeze = qemu_freeze,
	.save = qemu_save,
};

/* On entry, *e says why KVM will not do. */
static int emulate(const struct runtime_shape *shape, struct runtime **out,
		   struct err *e)
{
	const struct err no_kvm = *e;
	struct slice why = slice_str(no_kvm.text);

	if (vm_prepare(&qemu_runtime, &emulated_vmm, shape, out, e) < 0)
		return -1;
	why = slice_cut(&why, '\n');
	runtime_add_caveat(
		*out,
		"the machine is emulated, which is no security boundary: %.*s",
		SLICE_FMT(why));
	return 0;
}

static int prepare(const struct runtime_shape *shape, struct runtime **out,
		   struct err *e)
{
	if (vm_check_shape(qemu_runtime.name, shape, e) < 0)
		return -1;
	if (kvm_check(shape, e) == 0)
		return vm_prepare(&qemu_runtime, &qemu_kvm_vmm, shape, out, e);
	if (shape->machine.emulate)
		return emulate(shape, out, e);
	return err_wrap(e, "the qemu runtime needs KVM, or --emulate");
}

const struct runtime_ops qemu_runtime = {
	.name = "qemu",
	.prepare = prepare,
	VM_RUNTIME_OPS,
};
