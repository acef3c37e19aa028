/*
 * Starting a machine: by a boot, from its template's booted snapshot, or from a
 * capture of a sandbox.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "runtime/vm/booted.h"
#include "runtime/vm/capture.h"
#include "runtime/vm/disk.h"
#include "runtime/vm/initramfs.h"
#include "runtime/vm/size.h"

/* In the sandbox's folder, until the VMM has it. */
#define IMAGE_FILE "image"

/* Of the template's block form: its id is a hash of all the rest. */
#define SUPERBLOCK_AT 1024
#define SUPERBLOCK_BYTES 1024

/* One try at a start. */
struct attempt {
	bool cold; /* it leaves booted snapshots alone */
	struct booted booted;
	bool try_cold; /* it failed, and a booted snapshot may be to blame */
};

/* Reads no further than BOOT_READY: the rest is the keeper's. */
static int await_ready(struct vm *vm, struct err *e)
{
	uint8_t room[sizeof(BOOT_READY)];

	for (struct slice rest = S(BOOT_READY); rest.len > 0;) {
		if (vm_wait(vm, vm->base.stream, e) < 0)
			return -1;
		ssize_t n = read(vm->base.stream, room, rest.len);
		if (n < 0 && (errno == EAGAIN || errno == EINTR))
			continue;
		if (n <= 0)
			return err_set(e, ERR_FAILED,
				       "the virtual machine hung up");
		if (!slice_starts(rest, slice_of(room, (size_t)n)))
			return err_set(e, ERR_INVALID,
				       "the virtual machine sent garbage");
		rest = slice_skip(rest, (size_t)n);
	}
	return 0;
}

static int hand_over(const struct vm *vm, int fd, struct err *e)
{
	if (fd >= 0 && vm->ids.kind == IDS_FOREIGN &&
	    fchown(fd, vm->ids.host_uid, vm->ids.host_gid) < 0)
		return err_sys(e, "hand a file over to %s", vm->vmm->name);
	return 0;
}

static int make_initramfs(struct vm *vm, bool to_be_saved, struct err *e)
{
	struct boot_settings settings = {
		.memory_bytes = vm->stamp.memory_bytes,
		.pids = vm->shape->limits.pids,
		.transport = (uint16_t)vm->vmm->transport,
		.trial = vm->trial,
		.to_be_saved = to_be_saved,
	};

	if (getentropy(settings.seed, sizeof(settings.seed)) < 0)
		return err_sys(e, "draw a seed");
	vm->initramfs = initramfs_make(
		vm->shape->folder, vm->kernel.modules,
		vm->trial ? -1 : vm->shape->guest_program, &settings, e);
	return vm->initramfs < 0 ? -1 : hand_over(vm, vm->initramfs, e);
}

static int open_template(struct vm *vm, struct err *e)
{
	const struct template *t = vm->shape->template;
	uint8_t superblock[SUPERBLOCK_BYTES] = {0};
	struct stamp *s = &vm->stamp;

	if (template_find_user(t, vm->shape->user, &vm->base.uid, &(gid_t){0},
			       e) < 0)
		return -1;
	vm->root = template_block(t, e);
	if (vm->root < 0)
		return -1;
	if (pread(vm->root, superblock, sizeof(superblock), SUPERBLOCK_AT) < 0)
		return err_sys(e, "read the template");
	s->layout = stamp_fingerprint(slice_of(superblock, sizeof(superblock)));
	snprintf(s->template, sizeof(s->template), "%s", t->digest);
	snprintf(s->vmm, sizeof(s->vmm), "%s%s",
		 vm->vmm->emulated ? "emulated " : "", vm->vmm->name);
	stamp_processor(s->processor);
	return 0;
}

static int make_image(struct vm *vm, struct err *e)
{
	vm->image = openat(vm->shape->folder, IMAGE_FILE,
			   O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (vm->image < 0)
		return err_sys(e, "make a file for the memory");
	return hand_over(vm, vm->image, e);
}

static void say_why_booted(struct vm *vm, const char *what,
			   const struct err *why)
{
	struct slice text = slice_str(why->text);
	struct slice line = slice_cut(&text, '\n');

	runtime_add_caveat(
		&vm->base,
		"the template's booted snapshot could not be %s: %.*s", what,
		SLICE_FMT(line));
}

/* It is booted afresh: a booted snapshot has another disk mounted. */
static int open_kept_disk(struct vm *vm, struct err *e)
{
	const struct runtime_shape *shape = vm->shape;
	uint64_t asked = vm->stamp.disk_bytes;

	vm->disk =
		disk_keep(shape->folder, shape->kept, &vm->stamp.disk_bytes, e);
	if (shape->limits.disk_bytes > 0 && vm->stamp.disk_bytes != asked)
		return err_set(
			e, ERR_INVALID,
			"a kept disk cannot change its size; leave out --disk");
	return vm->disk < 0 ? -1 : 0;
}

static int open_disk(struct vm *vm, struct attempt *a, struct err *e)
{
	const struct runtime_shape *shape = vm->shape;

	if (shape->is_kept)
		return open_kept_disk(vm, e);
	if (shape->restore >= 0)
		return capture_adopt(vm, shape->restore, false, e);
	if (!a->cold && booted_open(&a->booted, vm, e) < 0)
		say_why_booted(vm, "had", e);
	if (a->booted.whole) {
		a->try_cold = true;
		return capture_adopt(vm, a->booted.folder, true, e);
	}
	vm->disk = disk_make(shape->folder, vm->stamp.disk_bytes, e);
	return vm->disk < 0 ? -1 : 0;
}

/* The folder may have served before, even a keeper that was killed. */
static int open_files(struct vm *vm, struct attempt *a, struct err *e)
{
	int folder = vm->shape->folder;

	unlinkat(folder, INITRAMFS_FILE, 0);
	if (kernel_open(vm->shape->machine.home, &vm->kernel, e) < 0)
		return -1;
	if (vm->trial)
		return make_initramfs(vm, false, e);
	unlinkat(folder, DISK_FILE, 0);
	unlinkat(folder, IMAGE_FILE, 0);
	if (open_template(vm, e) < 0 || open_disk(vm, a, e) < 0 ||
	    hand_over(vm, vm->disk, e) < 0 ||
	    (vm->vmm->has_image && make_image(vm, e) < 0))
		return -1;
	if (vm->memory < 0)
		return make_initramfs(vm, a->booted.folder >= 0, e);
	kernel_close(&vm->kernel);
	return 0;
}

/* The VMM has its own copies, and the disk goes with the sandbox's folder. */
static void close_files(struct vm *vm)
{
	if (vm->initramfs >= 0)
		unlinkat(vm->shape->folder, INITRAMFS_FILE, 0);
	if (vm->image >= 0)
		unlinkat(vm->shape->folder, IMAGE_FILE, 0);
	kernel_close(&vm->kernel);
	closep(&vm->initramfs);
	closep(&vm->root);
	closep(&vm->machine);
	closep(&vm->signals);
	vm->shape = NULL;
}

/* If it cannot be kept, the machine carries on all the same. */
static int make_booted(struct vm *vm, struct booted *b, struct err *e)
{
	struct runtime *rt = &vm->base;

	if (vm_freeze(rt, true, e) < 0)
		return -1;
	if (vm_capture(rt, b->folder, true, e) < 0 || booted_publish(b, e) < 0)
		say_why_booted(vm, "made", e);
	booted_close(b);
	if (rt->stream_broken)
		closep(&rt->stream);
	if (vm_freeze(rt, false, e) < 0)
		return -1;
	return rt->stream_broken ? vm_reconnect(rt, e) : 0;
}

/* Lets a machine that is in the state of its booted snapshot go its own way. */
static int set_apart(struct vm *vm, struct err *e)
{
	struct boot_start start;
	struct timespec now;

	if (getentropy(start.seed, sizeof(start.seed)) < 0)
		return err_sys(e, "draw a seed");
	clock_gettime(CLOCK_REALTIME, &now);
	start.seconds = now.tv_sec;
	start.nanoseconds = now.tv_nsec;
	if (send(vm->base.stream, &start, sizeof(start), MSG_NOSIGNAL) !=
	    sizeof(start))
		return err_set(e, ERR_FAILED, "the virtual machine hung up");
	return await_ready(vm, e);
}

static int run_machine(struct vm *vm, struct attempt *a, struct err *e)
{
	vm_allow(vm, 0);
	if (vm->vmm->start(vm, vm->shape, e) < 0)
		return -1;
	if (a->booted.whole)
		return set_apart(vm, e);
	vm->base.resumed = vm->memory >= 0;
	if (!vm->base.resumed && await_ready(vm, e) < 0)
		return -1;
	if (a->booted.folder < 0)
		return 0;
	a->try_cold = true;
	return make_booted(vm, &a->booted, e) < 0 ? -1 : set_apart(vm, e);
}

/* What would have ended the keeper makes vm->signals readable instead. */
static int hold_signals(struct vm *vm, sigset_t *before, struct err *e)
{
	static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
	struct sigaction action;
	sigset_t held;

	sigemptyset(&held);
	for (size_t i = 0; i < ARRAY_LEN(fatal) && !vm->trial; i++)
		if (sigaction(fatal[i], NULL, &action) == 0 &&
		    action.sa_handler == SIG_DFL)
			sigaddset(&held, fatal[i]);
	vm->signals = signalfd(-1, &held, SFD_CLOEXEC);
	if (vm->signals < 0 || sigprocmask(SIG_BLOCK, &held, before) < 0)
		return err_sys(e, "watch for signals");
	return 0;
}

static int start_machine(struct vm *vm, struct attempt *a, struct err *e)
{
	sigset_t before;

	if (hold_signals(vm, &before, e) < 0)
		return -1;
	int result = run_machine(vm, a, e);
	if (result == 0 ||
	    poll(&(struct pollfd){vm->signals, POLLIN}, 1, 0) == 0)
		sigprocmask(SIG_SETMASK, &before, NULL);
	else
		a->try_cold = false;
	return result;
}

static int start(struct vm *vm, struct attempt *a, struct err *e)
{
	const struct runtime_shape *shape = vm->shape;
	AUTO(freep) char *link = xasprintf("/proc/self/fd/%d", shape->folder);

	vm->folder_path = realpath(link, NULL);
	if (vm->folder_path == NULL)
		return err_sys(e, "find the sandbox's folder");
	vm_size(vm);
	/* Making the template's block form does not count as booting. */
	if (ids_for_vmm(shape, &vm->ids, e) < 0 || open_files(vm, a, e) < 0)
		return -1;
	vm->base.memory_bytes = vm->stamp.memory_bytes;
	if (start_machine(vm, a, e) == 0)
		return cgroups_limit(
			&vm->cgroups, CONTROLLER_CPU,
			MIN(shape->limits.millicpus, vm->stamp.cpus * 1000), e);
	if (vm->site >= 0 && e->sys == 0)
		vm_say_if_ended(vm, e);
	vm_stop(&vm->base);
	vm_explain(&vm->base, e);
	return -1;
}

/* Returns the machine, or NULL. With no ops it is a trial. */
static struct vm *vm_new(const struct runtime_ops *ops, const struct vmm *vmm,
			 const struct runtime_shape *shape, struct attempt *a,
			 struct err *e)
{
	struct vm *vm = NEW(struct vm);

	*vm = (struct vm){
		.base = {.ops = ops,
			 .stream = -1,
			 .tcp_listener = -1,
			 .dns_socket = -1,
			 .pidfd = -1},
		.vmm = vmm,
		.trial = ops == NULL,
		.site = -1,
		.shape = shape,
		.kernel = {-1, -1},
		.initramfs = -1,
		.root = -1,
		.machine = -1,
		.signals = -1,
		.disk = -1,
		.memory = -1,
		.image = -1,
		.control = -1,
		.console.fd = -1,
	};
	int result = start(vm, a, e);
	if (result < 0 && a->try_cold && a->booted.whole)
		booted_discard(&a->booted);
	booted_close(&a->booted);
	close_files(vm);
	if (result == 0)
		return vm;
	vm_destroy(&vm->base);
	return NULL;
}

int vm_check_shape(const char *runtime, const struct runtime_shape *shape,
		   struct err *e)
{
	if (shape->template == NULL)
		return err_set(
			e, ERR_INVALID,
			"the %s runtime cannot run the \"" TEMPLATE_HOST
			"\" template; name another with --template, or use the namespace runtime",
			runtime);
	if (shape->mount_count > 0)
		return err_set(
			e, ERR_INVALID,
			"the %s runtime cannot --mount the host's files; use the namespace runtime",
			runtime);
	return 0;
}

int vm_prepare(const struct runtime_ops *ops, const struct vmm *vmm,
	       const struct runtime_shape *shape, struct runtime **out,
	       struct err *e)
{
	struct attempt first = {shape->machine.cold_boot, BOOTED_NONE};

	if (vm_check_shape(ops->name, shape, e) < 0)
		return -1;
	struct vm *vm = vm_new(ops, vmm, shape, &first, e);
	if (vm == NULL && first.try_cold) {
		const struct err why = *e;

		vm = vm_new(ops, vmm, shape,
			    &(struct attempt){true, BOOTED_NONE}, e);
		if (vm != NULL)
			say_why_booted(vm, "used", &why);
	}
	if (vm == NULL)
		return err_wrap(e, "cannot make the sandbox");
	*out = &vm->base;
	return 0;
}

int vm_try(const struct vmm *vmm, const struct runtime_shape *shape,
	   struct err *e)
{
	struct vm *vm = vm_new(NULL, vmm, shape,
			       &(struct attempt){true, BOOTED_NONE}, e);

	if (vm == NULL)
		return -1;
	vm_destroy(&vm->base);
	return 0;
}
