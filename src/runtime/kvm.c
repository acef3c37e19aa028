#include "runtime/kvm.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "runtime/vm/qemu.h"

/*
 * In this folder, a file for each VMM: the lines of the question, then YES, or
 * NO and the reason.
 */
#define ANSWERS "kvm"
#define FORMAT "airlock kvm 1\n"
#define YES "boots\n"
#define NO "fails, with the timeout set to %" PRIu64 "\n"
#define RECORD_MAX (4 * KIB)

/* The host may merely have been busy, and a weaker runtime is the price. */
#define NO_STANDS_S 3600

/*
 * A KVM that does not work may spin and say nothing. One that works takes about
 * a second, and one that is slower than emulation is not worth waiting for.
 */
#define TRIAL_OR_EMULATE_MS 4000

enum answer {
	ANSWER_UNKNOWN,
	ANSWER_YES,
	ANSWER_NO,
};

int kvm_reachable(struct err *e)
{
	AUTO(closep) int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);

	if (kvm >= 0)
		return 0;
	if (errno == EACCES)
		return err_set(
			e, ERR_DENIED,
			"this user may not open /dev/kvm: join the group that owns it, usually kvm");
	return err_set(
		e, ERR_UNAVAILABLE,
		"there is no usable /dev/kvm (%s): turn on virtualisation in the firmware, or nested virtualisation in a VM",
		strerror(errno));
}

int tun_reachable(struct err *e)
{
	AUTO(closep) int tun = open("/dev/net/tun", O_RDWR | O_CLOEXEC);

	if (tun >= 0)
		return 0;
	return err_set(e, ERR_UNAVAILABLE,
		       "a microVM's network needs /dev/net/tun (%s): %s",
		       strerror(errno),
		       errno == EACCES ? "give it its usual mode, 0666"
				       : "load the module tun");
}

void file_put_identity(struct buf *out, const char *what, const struct stat *st)
{
	buf_printf(out, "%s %ju %ju %jd %jd.%09ld\n", what,
		   (uintmax_t)st->st_dev, (uintmax_t)st->st_ino,
		   (intmax_t)st->st_size, (intmax_t)st->st_mtim.tv_sec,
		   st->st_mtim.tv_nsec);
}

/* Everything that the answer depends on. */
static int put_question(struct buf *out, const char *program,
			const struct home *home, struct err *e)
{
	AUTO(kernel_close) struct kernel kernel = {-1, -1};
	struct stat image, vmm;

	if (kernel_open(home, &kernel, e) < 0)
		return -1;
	if (fstat(kernel.image, &image) < 0 || stat(program, &vmm) < 0)
		return err_sys(e, "look at %s and the guest kernel", program);
	buf_str(out, FORMAT "airlock " AIRLOCK_VERSION "\n");
	file_put_identity(out, "kernel", &image);
	file_put_identity(out, "vmm", &vmm);
	buf_str(out, "boot ");
	return file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", out, e);
}

static bool is_recent(int dir, const char *name)
{
	struct stat st;

	return fstatat(dir, name, &st, 0) == 0 &&
	       labs(time(NULL) - st.st_mtime) < NO_STANDS_S;
}

/* With ANSWER_NO, *e is the reason. */
static enum answer recall(int dir, const char *name, struct slice question,
			  const char *no, struct err *e)
{
	AUTO(buf_fini) struct buf record = buf_new(RECORD_MAX);

	if (file_read(dir, name, &record, e) < 0 ||
	    !slice_starts(buf_slice(&record), question))
		return ANSWER_UNKNOWN;

	struct slice answer = slice_skip(buf_slice(&record), question.len);
	if (slice_eq(answer, S(YES)))
		return ANSWER_YES;
	if (!slice_starts(answer, slice_str(no)) || !is_recent(dir, name))
		return ANSWER_UNKNOWN;
	err_fill(e, ERR_UNAVAILABLE, "%.*s",
		 SLICE_FMT(slice_skip(answer, strlen(no))));
	return ANSWER_NO;
}

/* A record that is lost or cut short costs one more boot. */
static void remember(int dir, const char *name, struct slice question,
		     const char *answer, const char *reason)
{
	AUTO(freep)
	char *record =
		xasprintf("%.*s%s%s", SLICE_FMT(question), answer, reason);
	struct err ignored;

	if (file_write(dir, name, slice_str(record), 0600, &ignored) < 0)
		unlinkat(dir, name, 0);
}

static uint64_t trial_ms(const struct runtime_machine *machine)
{
	return machine->emulate ? TRIAL_OR_EMULATE_MS
				: machine->boot_timeout_ms;
}

static int boot(const struct vmm *vmm, const struct runtime_machine *machine,
		int dir, struct err *e)
{
	AUTO(freep) char *id = xasprintf("trial-%d", (int)getpid());
	struct runtime_shape shape = {.id = id,
				      .folder = dir,
				      .restore = -1,
				      .machine = *machine,
				      .loop = loop_new()};

	shape.machine.boot_timeout_ms = trial_ms(machine);

	int result = vm_try(vmm, &shape, e);

	loop_free(shape.loop);
	if (result == 0)
		return 0;
	if (e->sys != 0)
		return err_wrap(e, "cannot try whether KVM boots a guest");
	return err_set(e, ERR_UNAVAILABLE, "KVM does not boot a guest here: %s",
		       e->text);
}

static int probe(const struct vmm *vmm, const char *program,
		 const struct runtime_machine *machine, bool afresh,
		 struct err *e)
{
	AUTO(buf_fini) struct buf question = buf_new(RECORD_MAX);
	AUTO(freep) char *no = xasprintf(NO, trial_ms(machine));

	if (put_question(&question, program, machine->home, e) < 0 ||
	    kvm_reachable(e) < 0 || tun_reachable(e) < 0)
		return -1;

	AUTO(closep) int dir = home_subfolder(machine->home->fd, ANSWERS, e);
	if (dir < 0)
		return -1;
	/* Held for at most one boot timeout. */
	if (flock(dir, LOCK_EX) < 0)
		return err_sys(e, "lock %s in the state folder", ANSWERS);

	enum answer known = recall(dir, vmm->name, buf_slice(&question), no, e);
	if (known != ANSWER_UNKNOWN && !afresh)
		return known == ANSWER_YES ? 0 : -1;
	if (boot(vmm, machine, dir, e) == 0) {
		remember(dir, vmm->name, buf_slice(&question), YES, "");
		return 0;
	}
	/* A KVM that has booted a guest is only busy. */
	if (e->sys == 0 && known != ANSWER_YES)
		remember(dir, vmm->name, buf_slice(&question), no, e->text);
	return -1;
}

int kvm_probe(const struct vmm *vmm, const char *program,
	      const struct runtime_machine *machine, struct err *e)
{
	return probe(vmm, program, machine, false, e);
}

int kvm_probe_afresh(const struct vmm *vmm, const char *program,
		     const struct runtime_machine *machine, struct err *e)
{
	return probe(vmm, program, machine, true, e);
}

int kvm_check(const struct runtime_shape *shape, struct err *e)
{
	char program[PATH_MAX];

	if (qemu_find(program, e) < 0)
		return -1;
	return kvm_probe(&qemu_kvm_vmm, program, &shape->machine, e);
}
