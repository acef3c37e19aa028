#include "runtime/vm/booted.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/spawn.h"
#include "runtime/kvm.h"

#define FOLDER "booted"
#define KEY "key"
#define FORMAT "airlock booted 1\n"
#define KEY_MAX (4 * KIB)
#define RETRY_MS 10

#define KEPT_MOST 16
#define UNUSED_MOST_S ((time_t)7 * 24 * 3600)

static int put_key(struct buf *out, const struct vm *vm, struct err *e)
{
	const struct runtime_shape *shape = vm->shape;
	char vmm_path[PATH_MAX], init_path[PATH_MAX];
	struct stat vmm, init, guest, kernel, modules, root;

	if (vm->vmm->find(&shape->machine, vmm_path, e) < 0 ||
	    spawn_find("airlock-init", init_path, e) < 0)
		return -1;
	if (stat(vmm_path, &vmm) < 0 || stat(init_path, &init) < 0 ||
	    fstat(shape->guest_program, &guest) < 0 ||
	    fstat(vm->kernel.image, &kernel) < 0 ||
	    fstat(vm->kernel.modules, &modules) < 0 ||
	    fstat(vm->root, &root) < 0)
		return err_sys(e, "look at the machine's files");
	buf_printf(out, FORMAT "tenant %s\n",
		   shape->tenant != NULL ? shape->tenant : "");
	stamp_put(out, &vm->stamp);
	file_put_identity(out, "vmm", &vmm);
	file_put_identity(out, "init", &init);
	file_put_identity(out, "guest", &guest);
	file_put_identity(out, "kernel", &kernel);
	file_put_identity(out, "modules", &modules);
	file_put_identity(out, "root", &root);
	buf_str(out, "boot ");
	return file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", out, e);
}

/* The folder's name only hints at the key. */
static bool is_whole(const struct booted *b)
{
	AUTO(buf_fini) struct buf key = buf_new(KEY_MAX);
	struct err ignored;

	return file_read(b->folder, KEY, &key, &ignored) == 0 &&
	       slice_eq(buf_slice(&key), buf_slice(&b->key));
}

/* Its files are never written again: machines may have them mapped. */
static void empty(int folder)
{
	static const char *const names[] = {KEY, CAPTURE_STAMP, CAPTURE_DISK,
					    CAPTURE_MEMORY, CAPTURE_MACHINE};

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		unlinkat(folder, names[i], 0);
}

static void remove_if_idle(int all, const char *name)
{
	AUTO(closep) int folder = openat(all, name, DIR_OPEN);

	if (folder < 0 || flock(folder, LOCK_EX | LOCK_NB) < 0)
		return;
	empty(folder);
	unlinkat(all, name, AT_REMOVEDIR);
}

/* What was last used before this is of an earlier boot, or out of favour. */
static time_t stale_before(void)
{
	struct timespec up;

	clock_gettime(CLOCK_BOOTTIME, &up);
	return time(NULL) - MIN(up.tv_sec + 1, UNUSED_MOST_S);
}

/* Removes the stale and, if too many are left, the least recently used. */
static void collect(int all)
{
	AUTO(closedirp) DIR *list = dir_list(all, ".");
	char oldest[NAME_MAX + 1] = "";
	time_t oldest_use = 0, stale = stale_before();
	size_t count = 0;
	struct stat st;

	for (const char *name; (name = dir_next(list)) != NULL;) {
		if (fstatat(all, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		if (st.st_mtime < stale) {
			remove_if_idle(all, name);
		} else if (count++ == 0 || st.st_mtime < oldest_use) {
			oldest_use = st.st_mtime;
			snprintf(oldest, sizeof(oldest), "%s", name);
		}
	}
	if (count > KEPT_MOST)
		remove_if_idle(all, oldest);
}

/* Fails while another is making or removing it. */
static bool try_lock(struct booted *b)
{
	struct stat st;

	if (flock(b->folder, LOCK_SH | LOCK_NB) < 0)
		return false;
	b->whole = is_whole(b);
	return b->whole ||
	       (flock(b->folder, LOCK_EX | LOCK_NB) == 0 &&
		fstat(b->folder, &st) == 0 && st.st_nlink > 0 && !is_whole(b));
}

static int await_lock(struct booted *b, int all, uint64_t most_ms,
		      struct err *e)
{
	char name[sizeof("0123456789abcdef")];

	snprintf(name, sizeof(name), "%016" PRIx64,
		 stamp_fingerprint(buf_slice(&b->key)));
	for (uint64_t ms = 0; ms < most_ms; ms += RETRY_MS) {
		b->folder = home_subfolder(all, name, e);
		if (b->folder < 0)
			return -1;
		if (try_lock(b))
			return 0;
		closep(&b->folder);
		nanosleep(&(struct timespec){.tv_nsec = RETRY_MS * 1000000L},
			  NULL);
	}
	return err_set(e, ERR_TIMEOUT, "another sandbox is still making it");
}

int booted_open(struct booted *b, const struct vm *vm, struct err *e)
{
	AUTO(closep)
	int all = home_subfolder(vm->shape->machine.home->fd, FOLDER, e);

	b->key = buf_new(KEY_MAX);
	if (all < 0 || put_key(&b->key, vm, e) < 0 ||
	    await_lock(b, all, vm->boot_timeout_ms, e) < 0)
		return -1;
	futimens(b->folder, NULL);
	if (!b->whole) {
		empty(b->folder);
		collect(all);
	}
	return 0;
}

int booted_publish(struct booted *b, struct err *e)
{
	if (file_write(b->folder, KEY, buf_slice(&b->key), 0600, e) < 0)
		return -1;
	b->whole = true;
	return 0;
}

void booted_discard(struct booted *b)
{
	unlinkat(b->folder, KEY, 0);
}

void booted_close(struct booted *b)
{
	if (b->folder >= 0 && !b->whole)
		empty(b->folder);
	closep(&b->folder);
	buf_fini(&b->key);
}
