#include "runtime/vm/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/units.h"
#include "runtime/vm/disk.h"
#include "runtime/vm/sparse.h"

#define SAVE_MS_PER_MIB 20 /* what a slow disk may take */

int vm_freeze(struct runtime *rt, bool frozen, struct err *e)
{
	struct vm *vm = vm_of(rt);

	vm_allow(vm, 0);
	return vm->vmm->freeze(vm, frozen, e);
}

int vm_reconnect(struct runtime *rt, struct err *e)
{
	struct vm *vm = vm_of(rt);

	REQUIRE(rt->stream_broken && rt->stream < 0);
	vm_allow(vm, 0);
	if (vm->vmm->reconnect(vm, e) < 0)
		return -1;
	rt->stream_broken = false;
	return 0;
}

/* The folder is the VMM's, so the name might be a link, a pipe or a device. */
int vm_read_state(const struct vm *vm, struct buf *out, struct err *e)
{
	AUTO(closep)
	int place = openat(vm->site, VM_STATE, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	AUTO(freep) char *link = xasprintf("/proc/self/fd/%d", place);
	struct stat st;

	if (place < 0 || fstat(place, &st) < 0)
		return err_sys(e, "find the VMM's state");
	if (!S_ISREG(st.st_mode))
		return err_set(e, ERR_INVALID, "the VMM's state is no file");

	/* It might hold a lease, too. */
	AUTO(closep) int fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return err_sys(e, "open the VMM's state");
	return fd_read_all(fd, out, e);
}

static int create(int folder, const char *name, struct err *e)
{
	int fd = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
			0600);

	return fd < 0 ? err_sys(e, "make %s", name) : fd;
}

static int copy_disk(const struct vm *vm, int from, int folder,
		     const char *name, struct err *e)
{
	AUTO(closep) int to = create(folder, name, e);

	if (to >= 0 && sparse_copy(from, to, vm->stamp.disk_bytes) < 0)
		return err_sys(e, "copy the disk");
	return TAKE_FD(to);
}

static int save_memory(struct vm *vm, int folder, struct err *e)
{
	AUTO(buf_fini) struct buf machine = buf_new(VM_MACHINE_MAX);
	AUTO(closep) int memory = create(folder, CAPTURE_MEMORY, e);

	vm_allow(vm, vm->stamp.ram_mib * SAVE_MS_PER_MIB);
	if (memory < 0 || vm->vmm->save(vm, memory, &machine, e) < 0)
		return -1;
	return file_write(folder, CAPTURE_MACHINE, buf_slice(&machine), 0600,
			  e);
}

/* The disk comes second: a VMM finishes its writes as it saves the rest. */
static int save(struct vm *vm, int folder, bool with_memory, struct err *e)
{
	char room[STAMP_MAX];
	struct buf stamp = buf_over(room, sizeof(room));

	if (with_memory && save_memory(vm, folder, e) < 0)
		return -1;
	AUTO(closep)
	int disk = copy_disk(vm, vm->disk, folder, CAPTURE_DISK, e);
	if (disk < 0)
		return -1;
	stamp_put(&stamp, &vm->stamp);
	REQUIRE(!stamp.bad);
	return file_write(folder, CAPTURE_STAMP, buf_slice(&stamp), 0600, e);
}

int vm_capture(struct runtime *rt, int folder, bool with_memory, struct err *e)
{
	if (save(vm_of(rt), folder, with_memory, e) < 0)
		return err_wrap(e, "cannot save the virtual machine");
	return 0;
}

/* With a size, the file must have it. */
static int open_saved(int folder, const char *name, int access,
		      uint64_t size_bytes, struct err *e)
{
	AUTO(closep)
	int fd = openat(folder, name, access | O_NOFOLLOW | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_sys(e, "the snapshot's %s", name);
	if (size_bytes > 0 && (uint64_t)st.st_size != size_bytes)
		return err_set(e, ERR_INVALID,
			       "the snapshot's %s has the wrong size", name);
	return TAKE_FD(fd);
}

static int read_stamp(int folder, struct stamp *out, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(STAMP_MAX);

	if (file_read(folder, CAPTURE_STAMP, &text, e) < 0)
		return err_wrap(e, "the snapshot is not of a virtual machine");
	return stamp_parse(buf_slice(&text), out, e);
}

/* A machine cannot change its size. `asked` says that `ours` is a limit. */
static int adopt_size(struct vm *vm, const char *what, uint64_t saved,
		      uint64_t *ours, bool asked, struct err *e)
{
	char had[UNITS_TEXT_SIZE];

	units_format_size(saved, had);
	if (asked && saved > *ours)
		return err_set(
			e, ERR_LIMIT,
			"the snapshot has %s of %s, which is more than the limit",
			had, what);
	if (asked && saved < *ours)
		runtime_add_caveat(
			&vm->base,
			"the machine has %s of %s, as its snapshot does", had,
			what);
	*ours = saved;
	return 0;
}

static int adopt_memory(struct vm *vm, int folder, struct err *e)
{
	const struct stamp *saved = &vm->saved;

	if (adopt_size(vm, "memory", saved->memory_bytes,
		       &vm->stamp.memory_bytes,
		       vm->shape->limits.memory_bytes > 0, e) < 0)
		return -1;
	if (vm->shape->limits.millicpus > 0 && saved->cpus != vm->stamp.cpus)
		runtime_add_caveat(&vm->base,
				   "the number of processors stays %" PRIu64
				   ", as in the snapshot",
				   saved->cpus);
	if (saved->pids != vm->stamp.pids)
		runtime_add_caveat(
			&vm->base,
			"the limit on processes stays as in the snapshot");
	vm->stamp.cpus = saved->cpus;
	vm->stamp.ram_mib = saved->ram_mib;
	vm->stamp.pids = saved->pids;

	vm->memory = open_saved(folder, CAPTURE_MEMORY, O_RDONLY,
				saved->ram_mib * MIB, e);
	if (vm->memory < 0)
		return -1;
	vm->machine = open_saved(folder, CAPTURE_MACHINE, O_RDONLY, 0, e);
	if (vm->machine < 0)
		return -1;
	/* The VMM may be another user. The folder keeps everyone else out. */
	if (fchmod(vm->memory, 0444) < 0 || fchmod(vm->machine, 0444) < 0)
		return err_sys(e, "lend the snapshot to %s", vm->vmm->name);
	return 0;
}

static int adopt_disk(struct vm *vm, int folder, bool shared, struct err *e)
{
	int own = vm->shape->folder;

	if (adopt_size(vm, "disk", vm->saved.disk_bytes, &vm->stamp.disk_bytes,
		       vm->shape->limits.disk_bytes > 0, e) < 0)
		return -1;

	AUTO(closep)
	int disk = open_saved(folder, CAPTURE_DISK, shared ? O_RDONLY : O_RDWR,
			      vm->stamp.disk_bytes, e);
	if (disk < 0)
		return -1;
	if (!shared && renameat(folder, CAPTURE_DISK, own, DISK_FILE) < 0)
		return err_sys(e, "take the snapshot's disk");
	vm->disk =
		shared ? copy_disk(vm, disk, own, DISK_FILE, e) : TAKE_FD(disk);
	return vm->disk < 0 ? -1 : 0;
}

int capture_adopt(struct vm *vm, int folder, bool shared, struct err *e)
{
	bool with_memory = shared ||
			   faccessat(folder, CAPTURE_MEMORY, F_OK, 0) == 0 ||
			   errno != ENOENT;

	if (read_stamp(folder, &vm->saved, e) < 0 ||
	    stamp_check(&vm->saved, &vm->stamp, with_memory, e) < 0 ||
	    (with_memory && adopt_memory(vm, folder, e) < 0))
		return -1;
	return adopt_disk(vm, folder, shared, e);
}
