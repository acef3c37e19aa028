#include "runtime/firecracker/firecracker.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "runtime/firecracker/api.h"
#include "runtime/firecracker/state.h"
#include "runtime/kvm.h"
#include "runtime/program.h"

#define RELEASES "https://github.com/firecracker-microvm/firecracker/releases"

/* The guest's connection to a port arrives at this name, "_" and the port. */
#define VSOCK "vsock"
#define GUEST_CID 3

/* Clears the bits of a CPUID leaf's ECX that are 0 in `low_byte`. */
#define CPUID_ECX(leaf, low_byte)                                              \
	"{\"leaf\":\"" leaf "\",\"subleaf\":\"0x0\",\"flags\":0,"              \
	"\"modifiers\":[{\"register\":\"ecx\","                                \
	"\"bitmap\":\"0bxxxxxxxxxxxxxxxxxxxxxxxx" low_byte "\"}]}"

/* Nested machines would reach code in the host's kernel that no jail holds. */
#define NO_VMX CPUID_ECX("0x1", "xx0xxxxx")
#define NO_SVM CPUID_ECX("0x80000001", "xxxxx0xx")

/*
 * Firecracker's only way to stop is a reset through its keyboard controller,
 * which has no more to it than that. A pause would look like a stall.
 */
#define KERNEL_OPTIONS                                                         \
	VM_KERNEL_OPTIONS                                                      \
	" reboot=k i8042.noaux i8042.nomux i8042.dumbkbd "                     \
	"8250.nr_uarts=1 pci=off swiotlb=noforce nosoftlockup "                \
	"rcupdate.rcu_cpu_stall_suppress=1"

/* A member of a drive, for so many bytes a second. 0 is no limit. */
#define RATE_LIMITER                                                           \
	"\"rate_limiter\":{\"bandwidth\":{\"size\":%" PRIu64                   \
	",\"refill_time\":1000}}"

/* For Firecracker itself, with or without the jailer. */
#define VMM_ARGUMENTS "--api-sock", ("/" API_SOCKET), "--level", "Error"

/* A release has firecracker-v1.2.3-x86_64 beside jailer-v1.2.3-x86_64. */
static bool find_jailer(const char *vmm, char path[static PATH_MAX])
{
	const char *name = basename(vmm);
	const char *suffix = slice_starts(slice_str(name), S("firecracker"))
				     ? name + strlen("firecracker")
				     : "";
	AUTO(freep)
	char *beside =
		xasprintf("%.*sjailer%s", (int)(name - vmm), vmm, suffix);

	return program_at(beside, path) || program_find("jailer", path);
}

int firecracker_find(const struct runtime_machine *machine,
		     struct firecracker_programs *out, struct err *e)
{
	const char *given = machine->firecracker;

	out->jailer[0] = '\0';
	if (given != NULL && !program_at(given, out->vmm))
		return err_set(e, ERR_NOT_FOUND,
			       "the firecracker setting, %s, is not a program",
			       given);
	if (given == NULL && !program_find("firecracker", out->vmm))
		return err_set(
			e, ERR_NOT_FOUND,
			"firecracker is not on PATH: take it and its jailer from " RELEASES
			", and put them on PATH or give --firecracker FILE");
	if (geteuid() == 0 && !find_jailer(out->vmm, out->jailer))
		return err_set(
			e, ERR_NOT_FOUND,
			"root runs Firecracker only under its jailer, which is neither beside %s nor on PATH: take both from " RELEASES,
			out->vmm);
	return 0;
}

static int find(const struct runtime_machine *machine,
		char program[static PATH_MAX], struct err *e)
{
	struct firecracker_programs p;

	if (firecracker_find(machine, &p, e) < 0)
		return -1;
	memcpy(program, p.vmm, sizeof(p.vmm));
	return 0;
}

static int launch_confined(struct vm *vm, const char *vmm, struct err *e)
{
	const char *const argv[] = {"firecracker", VMM_ARGUMENTS, NULL};

	return vm_launch(vm, &(struct vm_command){vmm, argv}, e);
}

/* The jailer is told of no cgroup or namespace: it is born in ours. */
static int launch_jailed(struct vm *vm, const struct firecracker_programs *p,
			 const char *id, struct err *e)
{
	AUTO(freep) char *uid = xasprintf("%u", vm->ids.host_uid);
	AUTO(freep) char *gid = xasprintf("%u", vm->ids.host_gid);
	AUTO(freep) char *jail = xasprintf("%s/%s/root", basename(p->vmm), id);
	/* clang-format off */
	const char *const argv[] = {
		"jailer", "--id", id, "--exec-file", p->vmm,
		"--uid", uid, "--gid", gid,
		"--chroot-base-dir", vm->folder_path,
		"--", VMM_ARGUMENTS, NULL,
	};
	/* clang-format on */

	return vm_launch(vm, &(struct vm_command){p->jailer, argv, jail}, e);
}

static int put_drive(struct vm *vm, int api, const char *id, const char *file,
		     bool read_only, uint64_t bytes_per_s, struct err *e)
{
	AUTO(freep) char *path = xasprintf("/drives/%s", id);

	return api_put(
		vm, api, path, e,
		"{\"drive_id\":\"%s\",\"path_on_host\":\"%s\","
		"\"is_root_device\":false,\"is_read_only\":%s," RATE_LIMITER
		"}",
		id, file, read_only ? "true" : "false", bytes_per_s);
}

static int put_devices(struct vm *vm, int api,
		       const struct runtime_limits *limits, struct err *e)
{
	uint64_t rate = limits->disk_bytes_per_s;

	if (put_drive(vm, api, "root", VM_ROOT, true, rate, e) < 0 ||
	    put_drive(vm, api, "disk", VM_DISK, false, rate, e) < 0)
		return -1;
	return api_put(vm, api, "/network-interfaces/eth0", e,
		       "{\"iface_id\":\"eth0\",\"host_dev_name\":\"" VM_TAP
		       "\",\"guest_mac\":\"" VM_GUEST_MAC "\"}");
}

static int put_machine(struct vm *vm, int api, struct err *e)
{
	if (api_put(vm, api, "/machine-config", e,
		    "{\"vcpu_count\":%" PRIu64 ",\"mem_size_mib\":%" PRIu64
		    ",\"track_dirty_pages\":true}",
		    vm->stamp.cpus, vm->stamp.ram_mib) < 0 ||
	    api_put(vm, api, "/cpu-config", e,
		    "{\"cpuid_modifiers\":[" NO_VMX "," NO_SVM "]}") < 0 ||
	    api_put(vm, api, "/vsock", e,
		    "{\"guest_cid\":%d,\"uds_path\":\"/" VSOCK "\"}",
		    GUEST_CID) < 0)
		return -1;
	return api_put(vm, api, "/boot-source", e,
		       "{\"kernel_image_path\":\"" VM_KERNEL "\","
		       "\"initrd_path\":\"" VM_INITRAMFS "\","
		       "\"boot_args\":\"" KERNEL_OPTIONS "\"}");
}

/* The VMM is another user, and the only one who can reach the folder. */
static int listen_for_guest(const struct vm *vm, struct err *e)
{
	AUTO(freep) char *name = xasprintf(VSOCK "_%d", BOOT_VSOCK_PORT);
	mode_t mask = umask(0);
	int listener = home_listen(vm->site, name, e);

	umask(mask);
	return listener;
}

static int accept_guest(struct vm *vm, int listener, struct err *e)
{
	while ((vm->base.stream = accept4(listener, NULL, NULL,
					  SOCK_NONBLOCK | SOCK_CLOEXEC)) < 0) {
		if (errno != EAGAIN)
			return err_sys(e, "accept the guest's connection");
		if (vm_wait(vm, listener, e) < 0)
			return -1;
	}
	return 0;
}

static int boot(struct vm *vm, int api, const struct runtime_limits *limits,
		struct err *e)
{
	if (put_machine(vm, api, e) < 0 ||
	    (!vm->trial && put_devices(vm, api, limits, e) < 0))
		return -1;
	return api_put(vm, api, "/actions", e,
		       "{\"action_type\":\"InstanceStart\"}");
}

static int limit_drive(struct vm *vm, int api, const char *id,
		       uint64_t bytes_per_s, struct err *e)
{
	AUTO(freep) char *path = xasprintf("/drives/%s", id);

	return api_patch(vm, api, path, e,
			 "{\"drive_id\":\"%s\"," RATE_LIMITER "}", id,
			 bytes_per_s);
}

/* The snapshot has the rate of its own day. */
static int resume(struct vm *vm, int api, const struct runtime_limits *limits,
		  struct err *e)
{
	if (firecracker_load(vm, api, e) < 0 ||
	    limit_drive(vm, api, "root", limits->disk_bytes_per_s, e) < 0 ||
	    limit_drive(vm, api, "disk", limits->disk_bytes_per_s, e) < 0)
		return -1;
	return firecracker_freeze(vm, false, e);
}

/*
 * We listen only while no program of the template can run: before airlock-init
 * has started any, or while the guest has them frozen.
 */
static int reconnect(struct vm *vm, struct err *e)
{
	AUTO(closep) int listener = listen_for_guest(vm, e);

	return listener < 0 ? -1 : accept_guest(vm, listener, e);
}

static int start(struct vm *vm, const struct runtime_shape *shape,
		 struct err *e)
{
	struct firecracker_programs p;

	if (firecracker_find(&shape->machine, &p, e) < 0 ||
	    (p.jailer[0] != '\0' ? launch_jailed(vm, &p, shape->id, e)
				 : launch_confined(vm, p.vmm, e)) < 0)
		return -1;

	AUTO(closep) int listener = listen_for_guest(vm, e);
	AUTO(closep) int api = listener < 0 ? -1 : api_connect(vm, e);
	if (api < 0 || api_learn_version(vm, api, e) < 0 ||
	    (vm->memory >= 0 ? resume : boot)(vm, api, &shape->limits, e) < 0)
		return -1;
	return accept_guest(vm, listener, e);
}

const struct vmm firecracker_vmm = {
	.name = "firecracker",
	.transport = VM_VSOCK,
	.has_image = true,
	/* Mostly the jailer's copy of the program. */
	.overhead_bytes = 64 * MIB,
	.find = find,
	.start = start,
	.freeze = firecracker_freeze,
	.save = firecracker_save,
	.reconnect = reconnect,
};

static int prepare(const struct runtime_shape *shape, struct runtime **out,
		   struct err *e)
{
	struct runtime_machine machine = shape->machine;
	struct firecracker_programs p;

	/* There is no emulation to cut the trial short for. */
	machine.emulate = false;
	if (vm_check_shape(firecracker_runtime.name, shape, e) < 0 ||
	    firecracker_find(&machine, &p, e) < 0)
		return -1;
	if (kvm_probe(&firecracker_vmm, p.vmm, &machine, e) < 0)
		return e->sys != 0 || e->code == ERR_NOT_FOUND
			       ? -1
			       : err_wrap(
					 e,
					 "the firecracker runtime needs KVM (see `airlock doctor`, or use --runtime qemu --emulate)");
	return vm_prepare(&firecracker_runtime, &firecracker_vmm, shape, out,
			  e);
}

const struct runtime_ops firecracker_runtime = {
	.name = "firecracker",
	.prepare = prepare,
	VM_RUNTIME_OPS,
};
