/* A machine that has been started: waiting for it, and its end. */
#include "runtime/vm/vm.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/units.h"
#include "runtime/birth.h"

#define EXIT_WAIT_MS 250 /* from the end of the stream to that of the VMM */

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

void vm_say_if_ended(struct vm *vm, struct err *e)
{
	struct pollfd ended = {vm->base.pidfd, POLLIN};

	if (vm->pid == 0 || poll(&ended, 1, EXIT_WAIT_MS) <= 0)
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
		vm_say_if_ended(vm, e);
	vm_console_read(&vm->console);
	vm_console_explain(&vm->console, e);
	return cgroups_out_of_memory(&vm->cgroups) ||
	       (vm->console.out_of_memory &&
		strcmp(vm->console.cause, BOOT_FAILED BOOT_SIGNALLED "9") == 0);
}

void vm_destroy(struct runtime *rt)
{
	struct vm *vm = vm_of(rt);

	end_vmm(vm);
	cgroups_remove(&vm->cgroups);
	vm_console_fini(&vm->console);
	closep(&vm->site);
	closep(&vm->disk);
	closep(&vm->memory);
	closep(&vm->image);
	closep(&vm->control);
	buf_fini(&vm->heard);
	closep(&rt->stream);
	closep(&rt->tcp_listener);
	closep(&rt->dns_socket);
	closep(&rt->pidfd);
	free(vm->folder_path);
	free(vm);
}

/* The first child of its parent, which ends with it. */
static int find_vmm(const struct vm *vm, uint64_t *pid, struct err *e)
{
	AUTO(freep)
	char *path = xasprintf("/proc/%d/task/%d/children", vm->pid, vm->pid);
	AUTO(buf_fini) struct buf list = buf_new(64 * KIB);

	if (file_read(AT_FDCWD, path, &list, e) < 0)
		return -1;

	struct slice rest = buf_slice(&list);
	if (!slice_to_u64(slice_cut(&rest, ' '), INT_MAX, pid))
		return err_set(e, ERR_FAILED, "%s ended", vm->vmm->name);
	return 0;
}

int vm_open_process(const struct vm *vm, struct err *e)
{
	uint64_t pid = 0, still = 0;

	if (find_vmm(vm, &pid, e) < 0)
		return -1;

	AUTO(freep) char *path = xasprintf("/proc/%d", (int)pid);
	AUTO(closep) int process = open(path, O_PATH | O_CLOEXEC);
	if (process < 0)
		return err_sys(e, "%s", path);
	/* The number might have gone to another process meanwhile. */
	if (find_vmm(vm, &still, e) < 0)
		return -1;
	if (still != pid)
		return err_set(e, ERR_FAILED, "%s ended", vm->vmm->name);
	return TAKE_FD(process);
}

void vm_allow(struct vm *vm, uint64_t more_ms)
{
	vm->allowed_ms = vm->boot_timeout_ms + more_ms;
	vm->deadline_ms = now_ms() + vm->allowed_ms;
}

static int wait_for(struct vm *vm, int fd, short events, struct err *e)
{
	bool booting = vm->shape != NULL;
	char limit[UNITS_TEXT_SIZE];

	for (uint64_t now; (now = now_ms()) < vm->deadline_ms;) {
		struct pollfd fds[] = {{fd, events},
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
		if (booting &&
		    slice_starts(slice_str(vm->console.cause), S("KVM")))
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
		       "the virtual machine did not %s within %s",
		       booting ? "boot" : "answer",
		       units_format_duration(vm->allowed_ms, limit));
}

int vm_wait(struct vm *vm, int fd, struct err *e)
{
	return wait_for(vm, fd, POLLIN, e);
}

int vm_wait_room(struct vm *vm, int fd, struct err *e)
{
	return wait_for(vm, fd, POLLOUT, e);
}
