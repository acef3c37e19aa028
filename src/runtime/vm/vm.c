#include "runtime/vm/vm.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/units.h"
#include "runtime/birth.h"
#include "runtime/vm/disk.h"
#include "runtime/vm/initramfs.h"

#define MEMORY_DEFAULT (1024 * MIB)
#define MEMORY_TRIAL (64 * MIB)
#define MEMORY_MOST ((uint64_t)1 << 40)
#define DISK_DEFAULT ((uint64_t)10 << 30)
#define CPUS_DEFAULT 2
#define CPUS_MOST 32
#define BOOT_TIMEOUT_MS 30000
#define BOOT_TIMEOUT_TRIAL_MS 10000
#define BOOT_TIMEOUT_EMULATED_MS 120000
#define EXIT_WAIT_MS 250 /* from the end of the stream to that of the VMM */

/* RAM beyond the limit, for the kernel itself and its tables of pages. */
#define KERNEL_BYTES (80 * MIB)
#define KERNEL_SHARE 32

static struct vm *vm_of(struct runtime *rt)
{
	return CONTAINER_OF(rt, struct vm, base);
}

static uint64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

bool vm_out_of_memory(struct runtime *rt)
{
	struct vm *vm = vm_of(rt);

	vm_console_read(&vm->console);
	return vm->console.out_of_memory || cgroups_out_of_memory(&vm->cgroups);
}

static void end_vmm(struct vm *vm)
{
	birth_end(&vm->pid, vm->base.pidfd, &vm->status);
}

struct runtime_end vm_stop(struct runtime *rt)
{
	end_vmm(vm_of(rt));
	return (struct runtime_end){vm_of(rt)->status, vm_out_of_memory(rt)};
}

/* If the VMM ends within wait_ms, replaces *e with how. */
static void say_if_ended(struct vm *vm, int wait_ms, struct err *e)
{
	struct pollfd ended = {vm->base.pidfd, POLLIN};

	if (vm->pid == 0 || poll(&ended, 1, wait_ms) <= 0)
		return;
	end_vmm(vm);
	int code = WIFEXITED(vm->status) ? WEXITSTATUS(vm->status)
					 : 128 + WTERMSIG(vm->status);
	if (code == 0)
		err_fill(e, ERR_FAILED, "the virtual machine stopped");
	else if (code > 128)
		err_fill(e, ERR_FAILED, "%s was killed by signal %d",
			 vm->vmm->name, code - 128);
	else
		err_fill(e, ERR_FAILED, "%s exited with status %d",
			 vm->vmm->name, code);
}

/* An earlier kill, which the guest outlived, is not why it has ended. */
bool vm_explain(struct runtime *rt, struct err *e)
{
	struct vm *vm = vm_of(rt);

	/* Else it was we who hung up, and the machine stops for that. */
	if (e->code == ERR_UNAVAILABLE)
		say_if_ended(vm, EXIT_WAIT_MS, e);
	vm_console_read(&vm->console);
	vm_console_explain(&vm->console, e);
	return cgroups_out_of_memory(&vm->cgroups) ||
	       (vm->console.out_of_memory &&
		strcmp(vm->console.cause, BOOT_FAILED BOOT_SIGNALLED "9") == 0);
}

/* The VMM has its own copies, and the disk goes with the sandbox's folder. */
static void close_files(struct vm *vm)
{
	if (vm->initramfs >= 0)
		unlinkat(vm->shape->folder, INITRAMFS_FILE, 0);
	kernel_close(&vm->kernel);
	closep(&vm->initramfs);
	closep(&vm->root);
	closep(&vm->disk);
	closep(&vm->signals);
	vm->shape = NULL;
}

void vm_destroy(struct runtime *rt)
{
	struct vm *vm = vm_of(rt);

	end_vmm(vm);
	cgroups_remove(&vm->cgroups);
	vm_console_fini(&vm->console);
	closep(&vm->site);
	closep(&rt->stream);
	closep(&rt->tcp_listener);
	closep(&rt->dns_socket);
	closep(&rt->pidfd);
	free(vm->folder_path);
	free(vm);
}

int vm_wait(struct vm *vm, int fd, struct err *e)
{
	char limit[UNITS_TEXT_SIZE];

	for (uint64_t now; (now = now_ms()) < vm->deadline_ms;) {
		struct pollfd fds[] = {{fd, POLLIN},
				       {vm->base.pidfd, POLLIN},
				       {vm->console.fd, POLLIN},
				       {vm->signals, POLLIN}};
		uint64_t wait_ms = fd < 0 ? 1 : vm->deadline_ms - now;

		if (poll(fds, ARRAY_LEN(fds), (int)MIN(wait_ms, INT_MAX)) < 0 &&
		    errno != EINTR)
			return err_sys(e, "wait for %s", vm->vmm->name);
		if (fds[3].revents != 0)
			return err_set(e, ERR_FAILED,
				       "the boot was interrupted");
		vm_console_read(&vm->console);
		/* It would sit there, paused. */
		if (slice_starts(slice_str(vm->console.cause), S("KVM")))
			return err_set(e, ERR_FAILED,
				       "KVM cannot run the kernel");
		if (fds[0].revents != 0)
			return 0;
		if (fds[1].revents != 0)
			return err_set(e, ERR_FAILED, "%s ended",
				       vm->vmm->name);
		if (fd < 0)
			return 0;
	}
	return err_set(e, ERR_TIMEOUT,
		       "the virtual machine did not boot within %s",
		       units_format_duration(vm->boot_timeout_ms, limit));
}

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

static uint32_t choose_cpus(const struct vm *vm)
{
	uint32_t millicpus = vm->shape->limits.millicpus;
	cpu_set_t set;
	int have = sched_getaffinity(0, sizeof(set), &set) == 0
			   ? MIN(CPU_COUNT(&set), CPUS_MOST)
			   : CPUS_MOST;
	uint32_t wanted = millicpus > 0 ? (millicpus - 1) / 1000 + 1
			  : vm->trial || vm->vmm->emulated ? 1
							   : CPUS_DEFAULT;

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

static void size_machine(struct vm *vm)
{
	const struct runtime_shape *shape = vm->shape;
	uint64_t memory =
		vm->trial ? MEMORY_TRIAL
			  : at_most(vm, "memory",
				    or_default(shape->limits.memory_bytes,
					       MEMORY_DEFAULT),
				    MEMORY_MOST);

	vm->cpus = choose_cpus(vm);
	vm->ram_mib = roundup(memory + memory / KERNEL_SHARE + KERNEL_BYTES,
			      2 * MIB) /
		      MIB;
	vm->disk_bytes = disk_size_for(at_most(
		vm, "disk", or_default(shape->limits.disk_bytes, DISK_DEFAULT),
		DISK_ROOM_MOST));
	vm->boot_timeout_ms =
		or_default(shape->machine.boot_timeout_ms,
			   vm->vmm->emulated ? BOOT_TIMEOUT_EMULATED_MS
			   : vm->trial	     ? BOOT_TIMEOUT_TRIAL_MS
					     : BOOT_TIMEOUT_MS);
	vm->base.memory_bytes = memory;
	vm->base.patience_ms = vm->boot_timeout_ms;
}

static int hand_over(const struct vm *vm, int fd, struct err *e)
{
	if (fd >= 0 && vm->ids.kind == IDS_FOREIGN &&
	    fchown(fd, vm->ids.host_uid, vm->ids.host_gid) < 0)
		return err_sys(e, "hand a file over to %s", vm->vmm->name);
	return 0;
}

static int make_initramfs(struct vm *vm, struct err *e)
{
	struct boot_settings settings = {
		.memory_bytes = vm->base.memory_bytes,
		.pids = vm->shape->limits.pids,
		.transport = (uint16_t)vm->vmm->transport,
		.trial = vm->trial,
	};

	if (getentropy(settings.seed, sizeof(settings.seed)) < 0)
		return err_sys(e, "draw a seed");
	vm->initramfs = initramfs_make(
		vm->shape->folder, vm->kernel.modules,
		vm->trial ? -1 : vm->shape->guest_program, &settings, e);
	return vm->initramfs < 0 ? -1 : hand_over(vm, vm->initramfs, e);
}

static int open_disks(struct vm *vm, struct err *e)
{
	const struct template *t = vm->shape->template;

	if (template_find_user(t, vm->shape->user, &vm->base.uid, &(gid_t){0},
			       e) < 0)
		return -1;
	vm->root = template_block(t, e);
	if (vm->root < 0)
		return -1;
	vm->disk = disk_make(vm->shape->folder, vm->disk_bytes, e);
	return vm->disk < 0 ? -1 : hand_over(vm, vm->disk, e);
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

static int start_machine(struct vm *vm, struct err *e)
{
	sigset_t before;

	if (hold_signals(vm, &before, e) < 0)
		return -1;
	vm->deadline_ms = now_ms() + vm->boot_timeout_ms;
	int result =
		vm->vmm->start(vm, vm->shape, e) < 0 ? -1 : await_ready(vm, e);
	if (result == 0 ||
	    poll(&(struct pollfd){vm->signals, POLLIN}, 1, 0) == 0)
		sigprocmask(SIG_SETMASK, &before, NULL);
	return result;
}

static int boot(struct vm *vm, struct err *e)
{
	const struct runtime_shape *shape = vm->shape;
	AUTO(freep) char *link = xasprintf("/proc/self/fd/%d", shape->folder);

	/* A trial's folder serves again, even after a caller was killed. */
	unlinkat(shape->folder, INITRAMFS_FILE, 0);
	vm->folder_path = realpath(link, NULL);
	if (vm->folder_path == NULL)
		return err_sys(e, "find the sandbox's folder");
	size_machine(vm);
	if (ids_for_vmm(shape, &vm->ids, e) < 0 ||
	    kernel_open(shape->machine.home, &vm->kernel, e) < 0 ||
	    (!vm->trial && open_disks(vm, e) < 0) || make_initramfs(vm, e) < 0)
		return -1;
	/* Making the template's block form may have taken long, and does not
	 * count. */
	if (start_machine(vm, e) == 0)
		return cgroups_limit(
			&vm->cgroups, CONTROLLER_CPU,
			MIN(shape->limits.millicpus, vm->cpus * 1000), e);
	if (vm->site >= 0 && e->sys == 0)
		say_if_ended(vm, EXIT_WAIT_MS, e);
	end_vmm(vm);
	vm_explain(&vm->base, e);
	return -1;
}

/* Returns the machine, or NULL. With no ops it is a trial. */
static struct vm *vm_new(const struct runtime_ops *ops, const struct vmm *vmm,
			 const struct runtime_shape *shape, struct err *e)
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
		.disk = -1,
		.signals = -1,
		.console.fd = -1,
	};
	int result = boot(vm, e);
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
	if (vm_check_shape(ops->name, shape, e) < 0)
		return -1;
	struct vm *vm = vm_new(ops, vmm, shape, e);
	if (vm == NULL)
		return err_wrap(e, "cannot make the sandbox");
	*out = &vm->base;
	return 0;
}

int vm_try(const struct vmm *vmm, const struct runtime_shape *shape,
	   struct err *e)
{
	struct vm *vm = vm_new(NULL, vmm, shape, e);

	if (vm == NULL)
		return -1;
	vm_destroy(&vm->base);
	return 0;
}
