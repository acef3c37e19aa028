/*
 * VM_IMAGE starts as the memory that the machine resumed from, or as nothing.
 * Each save has Firecracker write over it the pages that have changed since the
 * last, so that it is the whole memory again, and then copies it.
 */
#include "runtime/firecracker/state.h"

#include <signal.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/firecracker/api.h"
#include "runtime/vm/sparse.h"

/* The VMM is in the process group of its parent. */
static int signal_vmm(const struct vm *vm, int signo, struct err *e)
{
	if (vm->pid == 0)
		return err_set(e, ERR_FAILED, "Firecracker has ended");
	return kill(-vm->pid, signo) < 0 ? err_sys(e, "signal Firecracker") : 0;
}

static int set_state(struct vm *vm, int api, const char *state, struct err *e)
{
	return api_patch(vm, api, "/vm", e, "{\"state\":\"%s\"}", state);
}

/*
 * By a signal: once Firecracker 1.16 has paused and resumed a machine with no
 * snapshot in between, it delivers nothing more over vsock.
 */
int firecracker_freeze(struct vm *vm, bool frozen, struct err *e)
{
	if (signal_vmm(vm, frozen ? SIGSTOP : SIGCONT, e) < 0)
		return -1;
	if (frozen || !vm->paused)
		return 0;

	AUTO(closep) int api = api_connect(vm, e);
	if (api < 0 || set_state(vm, api, "Resumed", e) < 0)
		return -1;
	vm->paused = false;
	return 0;
}

static int prepare_image(struct vm *vm, struct err *e)
{
	uint64_t ram = vm->stamp.ram_mib * MIB;

	/* What it writes counts against it, until that reaches the disk. */
	if (cgroups_limit(&vm->cgroups, CONTROLLER_MEMORY,
			  vm_memory_limit(vm) + ram, e) < 0)
		return -1;
	if (vm->memory >= 0 && (ftruncate(vm->image, 0) < 0 ||
				sparse_copy(vm->memory, vm->image, ram) < 0))
		return err_sys(e, "copy the memory");
	closep(&vm->memory);
	return 0;
}

static int write_snapshot(struct vm *vm, int api, struct err *e)
{
	const char *type = vm->image_in_doubt ? "Full" : "Diff";

	vm->paused = vm->base.stream_broken = true;
	if (set_state(vm, api, "Paused", e) < 0 ||
	    api_put(vm, api, "/snapshot/create", e,
		    "{\"snapshot_type\":\"%s\","
		    "\"snapshot_path\":\"/" VM_STATE "\","
		    "\"mem_file_path\":\"" VM_IMAGE "\"}",
		    type) < 0)
		return -1;
	vm->image_in_doubt = false;
	return 0;
}

/* The guest runs for a moment, but is quiesced. */
static int save(struct vm *vm, int memory, struct buf *machine, struct err *e)
{
	if (prepare_image(vm, e) < 0)
		return -1;

	AUTO(closep) int api = api_connect(vm, e);
	if (api < 0 || signal_vmm(vm, SIGCONT, e) < 0 ||
	    write_snapshot(vm, api, e) < 0 || vm_read_state(vm, machine, e) < 0)
		return -1;
	if (sparse_copy(vm->image, memory, vm->stamp.ram_mib * MIB) < 0)
		return err_sys(e, "copy the memory");
	return 0;
}

/*
 * After a failure the image is given up, and the next save writes all of it:
 * Firecracker may have lost track of it, and it may be what has filled the
 * disk.
 */
int firecracker_save(struct vm *vm, int memory, struct buf *machine,
		     struct err *e)
{
	if (save(vm, memory, machine, e) == 0)
		return 0;
	vm->image_in_doubt = true;
	UNUSED int emptied = ftruncate(vm->image, 0);
	return -1;
}

int firecracker_load(struct vm *vm, int api, struct err *e)
{
	if (stamp_check_version(&vm->saved, &vm->stamp, e) < 0)
		return -1;
	vm->paused = true;
	return api_put(vm, api, "/snapshot/load", e,
		       "{\"snapshot_path\":\"" VM_MACHINE "\","
		       "\"mem_backend\":{\"backend_type\":\"File\","
		       "\"backend_path\":\"" VM_MEMORY "\"},"
		       "\"track_dirty_pages\":true}");
}
