/*
 * The VMM is the second process of a pid namespace. The first, a copy of the
 * keeper, only waits for it. The kernel kills that one when the keeper dies,
 * and the VMM with it; the VMM could undo such a tie of its own.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/filter.h>
#include <linux/if_tun.h>
#include <linux/keyctl.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/jail.h"
#include "runtime/birth.h"
#include "runtime/guest_filter.h"
#include "runtime/path.h"
#include "runtime/vm/site.h"
#include "runtime/vm/vm.h"

#define THREADS_MAX 256	 /* beyond one for each processor */
#define TABLES_SHARE 128 /* of the guest's RAM, for the host's page tables */
#define FILE_BYTES_LEAST (128 * MIB)
#define TAP_MAC "\x06\x00\xa9\xfe\x00\x16"
#define FDS_GIVEN (VM_CONTROL_FD + 1)

/* What the keeper is sent. */
enum {
	SENT_TCP,
	SENT_DNS,
	SENT_SITE,
	SENT_COUNT,
};

struct launch {
	const struct vm *vm;
	const struct vm_command *command;
	struct site site;
	int report;
	int input, console, tap, stream, control; /* for the VMM, or -1 */
};

static void launch_fini(struct launch *l)
{
	site_fini(&l->site);
	closep(&l->report);
	closep(&l->input);
	closep(&l->console);
	closep(&l->stream);
	closep(&l->control);
}

/* A guest that resumes remembers the last one's. */
static int set_tap_address(int tap, struct err *e)
{
	const struct ifreq request = {.ifr_hwaddr = {ARPHRD_ETHER, TAP_MAC}};

	if (ioctl(tap, SIOCSIFHWADDR, &request) < 0)
		return err_sys(e, "give the tap its address");
	return 0;
}

/* For a VMM that opens the tap by name, which only its owner may. */
static int leave_tap(struct launch *l, uid_t owner, struct err *e)
{
	if (l->vm->vmm->transport == VM_SERIAL)
		return 0;
	if (ioctl(l->tap, TUNSETOWNER, (unsigned long)owner) < 0)
		return err_sys(e, "hand the tap over");
	closep(&l->tap);
	return 0;
}

static int lower_limit(unsigned resource, rlim_t most)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) < 0)
		return -1;
	limit.rlim_cur = limit.rlim_max = MIN(most, limit.rlim_max);
	return setrlimit(resource, &limit);
}

/* The VMM may do no more than a guest of the namespace runtime. */
static int restrain(const struct vm *vm, struct err *e)
{
	/* It counts within our user namespace, and needs no cgroup. */
	if (lower_limit(RLIMIT_NPROC, vm->stamp.cpus + THREADS_MAX) < 0)
		return err_sys(e, "limit threads");
	if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
		return err_sys(e, "give up privileges");
	if (jail_load_filter(guest_filter, ARRAY_LEN(guest_filter), e) < 0)
		return -1;
	return jail_load_filter(vmm_filter, ARRAY_LEN(vmm_filter), e);
}

/*
 * For a jailer, which needs what the filters deny. Whoever holds a keyring may
 * read it, under any id. Where the call is refused, it is to the VMM too.
 */
static int leave_keyring(struct err *e)
{
	if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 &&
	    errno != ENOSYS && errno != EPERM)
		return err_sys(e, "leave the caller's keyring");
	return 0;
}

static int confine(struct launch *l, int *site, struct err *e)
{
	char mapped = 0;

	if (knob_write(AT_FDCWD, "/proc/sys/user/max_user_namespaces", e, "0") <
	    0)
		return -1;
	if (l->vm->ids.kind != IDS_OWN && read(l->report, &mapped, 1) != 1)
		return err_set(e, ERR_FAILED, "the keeper has gone");
	if (ids_assume(&l->vm->ids, e) < 0 || leave_tap(l, geteuid(), e) < 0)
		return -1;
	*site = site_enter(&l->site, e);
	if (*site < 0 || birth_drop_capabilities(0, e) < 0)
		return -1;
	return restrain(l->vm, e);
}

static int enter(struct launch *l, int sent[SENT_COUNT], struct err *e)
{
	struct network_sockets sockets = {-1, -1};

	umask(022);
	if (setsid() < 0 ||
	    unshare(CLONE_NEWIPC | CLONE_NEWNS | CLONE_NEWUTS) < 0)
		return err_sys(e, "make namespaces");
	l->tap = network_enter_tap(&sockets, e);
	if (l->tap < 0 || set_tap_address(l->tap, e) < 0 ||
	    site_gather(&l->site, e) < 0)
		return -1;
	sent[SENT_TCP] = sockets.tcp_listener;
	sent[SENT_DNS] = sockets.dns_socket;
	if (l->command->jail == NULL)
		return confine(l, &sent[SENT_SITE], e);
	if (leave_keyring(e) < 0 || leave_tap(l, l->vm->ids.host_uid, e) < 0)
		return -1;
	sent[SENT_SITE] = site_for_jailer(&l->site, l->vm->folder_path,
					  l->command->jail, e);
	return sent[SENT_SITE] < 0 ? -1 : 0;
}

static int arrange_descriptors(struct launch *l)
{
	int fds[FDS_GIVEN] = {l->input,
			      l->console,
			      l->console,
			      [VM_TAP_FD] = l->tap,
			      [VM_STREAM_FD] = l->stream,
			      [VM_CONTROL_FD] = l->control};
	int count = l->tap >= 0 ? FDS_GIVEN : VM_TAP_FD;

	if (fds_arrange(fds, count, &l->report) < 0)
		return -1;
	return (int)syscall(SYS_close_range, count, ~0u, CLOSE_RANGE_CLOEXEC);
}

/*
 * QEMU insists on opening a file of memory for writing, even to map it
 * privately. Other machines share the file, so it must not have that. Instead
 * its standard input is the file, read-only and at its end, and the one open()
 * that it makes with just these flags is not carried out, and returns 0.
 */
static int lend_memory(struct launch *l, struct err *e)
{
	static const struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, args[2])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, O_RDWR, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | STDIN_FILENO),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	closep(&l->input);
	l->input = open(VM_MEMORY, O_RDONLY | O_CLOEXEC);
	if (l->input < 0 || lseek(l->input, 0, SEEK_END) < 0)
		return err_sys(e, "open the machine's memory");
	return jail_load_filter(filter, ARRAY_LEN(filter), e);
}

static uint64_t largest_file(const struct vm *vm)
{
	uint64_t image = vm->image >= 0 ? vm->stamp.ram_mib * MIB : 0;

	return MAX(MAX(vm->stamp.disk_bytes, image), FILE_BYTES_LEAST);
}

/* Returns only on failure. */
static int become_vmm(struct launch *l, struct err *e)
{
	if (l->command->opens_memory_to_write && lend_memory(l, e) < 0)
		return -1;
	if (lower_limit(RLIMIT_CORE, 0) < 0 ||
	    lower_limit(RLIMIT_FSIZE, largest_file(l->vm)) < 0)
		return err_sys(e, "set resource limits");
	if (arrange_descriptors(l) < 0)
		return err_sys(e, "arrange descriptors");
	execve(l->command->program, (char *const *)l->command->argv,
	       (char *[]){NULL});
	return err_sys(e, "execute %s", l->command->program);
}

static NORETURN void outlive(pid_t vmm)
{
	int status = 0;

	syscall(SYS_close_range, 0, ~0u, 0);
	while (waitpid(vmm, &status, 0) < 0 && errno == EINTR)
		continue;
	_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

/* Returns only on failure. */
static int run_first(struct launch *l, struct birth_report *report)
{
	struct err *e = &report->error;
	int sent[SENT_COUNT];

	birth_reset_signals();
	if (cgroups_join(&l->vm->cgroups, e) < 0)
		return -1;
	if (enter(l, sent, e) < 0) {
		report->by_restriction = e->sys == EPERM && !l->command->jail;
		return -1;
	}
	/* In this order: if the keeper is already dead, the report fails. */
	if (prctl(PR_SET_DUMPABLE, 0L) < 0 ||
	    prctl(PR_SET_PDEATHSIG, (long)SIGKILL) < 0 ||
	    birth_send(l->report, &(struct birth_report){0}, sent, SENT_COUNT) <
		    0)
		return err_sys(e, "report to the keeper");
	pid_t vmm = fork();
	if (vmm > 0)
		outlive(vmm);
	return vmm < 0 ? err_sys(e, "fork") : become_vmm(l, e);
}

uint64_t vm_memory_limit(const struct vm *vm)
{
	uint64_t ram = vm->stamp.ram_mib * MIB;

	return ram + ram / TABLES_SHARE + vm->vmm->overhead_bytes;
}

static int limit_vmm(struct vm *vm, const struct mount_table *table,
		     struct err *e)
{
	struct runtime_shape outer = *vm->shape;
	uint32_t millicpus = outer.limits.millicpus;
	uint32_t cpus = (uint32_t)vm->stamp.cpus;

	outer.limits.memory_bytes = vm_memory_limit(vm);
	/* A fraction waits until the machine has booted. */
	outer.limits.millicpus = millicpus > 0 ? cpus * 1000 : 0;
	outer.limits.pids = cpus + THREADS_MAX;
	if (!vm->trial && cgroups_create(&vm->cgroups, &outer, table, e) < 0)
		return -1;
	if (millicpus > 0 && millicpus < cpus * 1000 &&
	    vm->cgroups.of[CONTROLLER_CPU] == NULL)
		runtime_add_caveat(
			&vm->base,
			"the CPU limit is rounded up to %u: airlock cannot make a cgroup here",
			cpus);
	return 0;
}

static int open_streams(struct vm *vm, struct launch *l, struct err *e)
{
	int ends[2];

	l->input = open("/dev/null", O_RDONLY | O_CLOEXEC);
	if (l->input < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return err_sys(e, "open the console");
	l->console = ends[1];
	vm_console_init(&vm->console, vm->shape->loop, ends[0]);
	if (fd_nonblock(ends[0], e) < 0)
		return -1;
	if (vm->vmm->transport != VM_SERIAL)
		return 0;
	if (birth_pair(SOCK_STREAM | SOCK_NONBLOCK, &vm->control, &l->control,
		       e) < 0)
		return -1;
	return birth_pair(SOCK_STREAM | SOCK_NONBLOCK, &vm->base.stream,
			  &l->stream, e);
}

static int await_vmm(struct vm *vm, int report, struct err *e)
{
	int sent[SENT_COUNT] = {-1, -1, -1};
	int result = birth_await(report, sent, SENT_COUNT, e);

	vm->base.tcp_listener = sent[SENT_TCP];
	vm->base.dns_socket = sent[SENT_DNS];
	vm->site = sent[SENT_SITE];
	return result;
}

int vm_launch(struct vm *vm, const struct vm_command *command, struct err *e)
{
	AUTO(launch_fini)
	struct launch l = {.vm = vm,
			   .command = command,
			   .report = -1,
			   .input = -1,
			   .console = -1,
			   .tap = -1,
			   .stream = -1,
			   .control = -1};
	AUTO(mount_table_fini) struct mount_table table = {0};
	AUTO(closep) int report = -1;
	bool confined = command->jail == NULL;

	if (mount_table_read(&table, e) < 0 ||
	    site_plan(&l.site, vm, command, &table, e) < 0 ||
	    limit_vmm(vm, &table, e) < 0 || open_streams(vm, &l, e) < 0 ||
	    birth_pair(SOCK_SEQPACKET, &report, &l.report, e) < 0)
		return -1;

	pid_t pid = birth_fork(CLONE_NEWPID | (confined ? CLONE_NEWUSER : 0),
			       cgroups_birthplace(&vm->cgroups),
			       &vm->base.pidfd, e);
	if (pid == 0) {
		struct birth_report failure = {.failed = true};

		closep(&report);
		run_first(&l, &failure);
		birth_send(l.report, &failure, NULL, 0);
		_exit(1);
	}
	if (pid < 0)
		return -1;
	vm->pid = pid;
	launch_fini(&l);
	if (confined && vm->ids.kind != IDS_OWN) {
		if (ids_grant(&vm->ids, pid, e) < 0)
			return err_wrap(e, "map the VMM's id");
		/* If it has already failed, its report says why. */
		(void)send(report, "", 1, MSG_NOSIGNAL);
	}
	return await_vmm(vm, report, e);
}
