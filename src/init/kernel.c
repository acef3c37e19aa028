#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "init/init.h"

#define SANDBOX INIT_CGROUPS "/sandbox"
#define SIGNED "~Module signature appended~\n"
#define PIDS_MOST 4194304u /* the kernel's own limit */

int mount_at(const char *path, const char *source, const char *type,
	     unsigned long flags, const char *options, struct err *e)
{
	if ((mkdir(path, 0755) < 0 && errno != EEXIST) ||
	    mount(source, path, type, flags, options) < 0)
		return err_sys(e, "mount %s (%s) on %s", source, type, path);
	return 0;
}

int set_knob(const char *path, const char *value, struct err *e)
{
	AUTO(closep) int fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || write(fd, value, strlen(value)) < 0)
		return err_sys(e, "set %s to %s", path, value);
	return 0;
}

/*
 * A module comes from the host, as the kernel does, so its signature proves
 * nothing, and checking it takes several times as long as the rest of loading.
 * Only a kernel that insists is shown it. Returns -1 and errno.
 */
static int insert(struct slice module)
{
	size_t mark = slice_ends(module, S(SIGNED)) ? strlen(SIGNED) : 0;

	if (syscall(SYS_init_module, module.ptr, module.len - mark, "") == 0)
		return 0;
	return (int)syscall(SYS_init_module, module.ptr, module.len, "");
}

static int load(struct slice name, struct err *e)
{
	AUTO(freep)
	char *path = xasprintf("/" BOOT_MODULES "/%.*s", SLICE_FMT(name));
	AUTO(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
	void *bytes = size < 0 ? MAP_FAILED
			       : mmap(NULL, (size_t)size, PROT_READ,
				      MAP_PRIVATE | MAP_POPULATE, fd, 0);

	if (bytes == MAP_FAILED ||
	    (insert(slice_of(bytes, (size_t)size)) < 0 && errno != EEXIST))
		return err_sys(e, "load %s", path);
	munmap(bytes, (size_t)size);
	unlink(path); /* it is held in memory */
	return 0;
}

int modules_load(enum vm_transport transport, struct err *e)
{
	static const char *const lists[] = {
		[VM_SERIAL] = "/" BOOT_MODULES "/serial.list",
		[VM_VSOCK] = "/" BOOT_MODULES "/vsock.list",
	};
	AUTO(buf_fini) struct buf list = buf_new(64 * KIB);

	if (file_read(AT_FDCWD, lists[transport], &list, e) < 0)
		return e->sys == ENOENT ? 0 : -1;
	for (struct slice rest = buf_slice(&list); rest.len > 0;) {
		struct slice name = slice_trim(slice_cut(&rest, '\n'));

		if (name.len > 0 && load(name, e) < 0)
			return -1;
	}
	return 0;
}

static int limit(const char *controller, const char *knob, uint64_t most,
		 struct err *e)
{
	AUTO(freep) char *value = xasprintf("%" PRIu64, most);

	if (set_knob(INIT_CGROUPS "/cgroup.subtree_control", controller, e) < 0)
		return -1;
	return set_knob(knob, value, e);
}

int limits_make(const struct boot_settings *settings, struct err *e)
{
	/* With nsdelegate, root cannot simply write itself higher limits. */
	if (mount_at(INIT_CGROUPS, "cgroup2", "cgroup2", 0, "nsdelegate", e) <
	    0)
		return -1;
	if (mkdir(SANDBOX, 0755) < 0)
		return err_sys(e, "make " SANDBOX);
	if (limit("+memory", SANDBOX "/memory.max", settings->memory_bytes, e) <
	    0)
		return -1;
	/* One more, for the guest. */
	if (settings->pids > 0 &&
	    limit("+pids", SANDBOX "/pids.max",
		  MIN((uint64_t)settings->pids + 1, PIDS_MOST), e) < 0)
		return -1;
	int fd = open(SANDBOX, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? err_sys(e, SANDBOX) : fd;
}
