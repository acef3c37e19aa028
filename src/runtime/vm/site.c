#include "runtime/vm/site.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "runtime/birth.h"
#include "runtime/path.h"

/* Where the root is built, once all that goes in it has been gathered. */
#define BUILT_AT "/tmp"
#define DEVICES "/dev/"

static int add_file(struct site *s, int fd, const char *target, unsigned flags,
		    struct err *e)
{
	AUTO(freep) char *link = xasprintf("/proc/self/fd/%d", fd);

	return fd < 0 ? 0 : binds_add(&s->files, link, target, flags, e);
}

static int add_system(struct site *s, const char *path, struct err *e)
{
	return binds_add(&s->system, path, path, BIND_OPTIONAL, e);
}

/*
 * One that is installed outside /usr may have its libraries and firmware by it.
 */
static int add_program(struct site *s, const struct vm_command *command,
		       struct err *e)
{
	static const char *const usual[] = {"/usr", "/lib", "/lib64",
					    "/etc/ld.so.cache"};
	const char *program = command->program;
	AUTO(freep) char *copy = xstrdup(program);
	char *folder = dirname(copy);

	for (size_t i = 0; i < ARRAY_LEN(usual); i++)
		if (add_system(s, usual[i], e) < 0)
			return -1;
	if (binds_add(&s->files, program, program, 0, e) < 0)
		return -1;
	if (path_below(program, "/usr") ||
	    !slice_ends(slice_str(folder), S("/bin")))
		return 0;
	const char *prefix = dirname(folder);
	for (size_t i = 0; command->nearby[i] != NULL; i++) {
		AUTO(freep) char *path = path_join(prefix, command->nearby[i]);

		if (add_system(s, path, e) < 0)
			return -1;
	}
	return 0;
}

/* Returns -1 and errno, as does the next. */
static int copy_device(int folder, const char *path, const struct ids *ids)
{
	const char *name = path + strlen(DEVICES);
	struct stat st;

	if (stat(path, &st) < 0 ||
	    mknodat(folder, name, S_IFCHR | 0600, st.st_rdev) < 0)
		return -1;
	return fchownat(folder, name, ids->host_uid, ids->host_gid, 0);
}

/* A detached /dev, since the host's devices may be closed to foreign ids. */
static int copy_devices(const char *const *paths, const struct ids *ids)
{
	AUTO(closep) int fs = (int)syscall(SYS_fsopen, "tmpfs", FSOPEN_CLOEXEC);

	if (fs < 0 ||
	    syscall(SYS_fsconfig, fs, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	AUTO(closep)
	int folder = (int)syscall(SYS_fsmount, fs, FSMOUNT_CLOEXEC,
				  MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
	if (folder < 0 || mkdirat(folder, "net", 0700) < 0 ||
	    fchmodat(folder, "net", 0755, 0) < 0 ||
	    fchmodat(folder, ".", 0755, 0) < 0)
		return -1;
	for (; *paths != NULL; paths++)
		if (copy_device(folder, *paths, ids) < 0)
			return -1;
	return TAKE_FD(folder);
}

static int add_devices(struct site *s, const struct vm *vm, struct err *e)
{
	const char *paths[5] = {DEVICES "null", DEVICES "urandom"};
	size_t count = 2;

	if (!vm->vmm->emulated)
		paths[count++] = DEVICES "kvm";
	if (vm->vmm->transport != VM_SERIAL)
		paths[count++] = DEVICES "net/tun";

	/* Root in a container may not make devices, and lends the host's. */
	AUTO(closep)
	int copies = vm->ids.kind == IDS_FOREIGN ? copy_devices(paths, &vm->ids)
						 : -1;
	if (copies >= 0) {
		binds_add_tree(&s->files, TAKE_FD(copies), "devices", "/dev");
		return 0;
	}
	for (size_t i = 0; i < count; i++)
		if (binds_add(&s->files, paths[i], paths[i], BIND_DEVICE, e) <
		    0)
			return -1;
	return 0;
}

int site_plan(struct site *s, const struct vm *vm,
	      const struct vm_command *command, const struct mount_table *table,
	      struct err *e)
{
	const struct runtime_shape *shape = vm->shape;

	if (command->jail == NULL &&
	    (add_devices(s, vm, e) < 0 || add_program(s, command, e) < 0))
		return -1;
	for (size_t i = 0; i < shape->hidden_count; i++)
		if (hidden_add(&s->hidden, shape->hidden[i], table, e) < 0)
			return -1;
	if (add_file(s, vm->kernel.image, VM_KERNEL, 0, e) < 0 ||
	    add_file(s, vm->initramfs, VM_INITRAMFS, 0, e) < 0 ||
	    add_file(s, vm->memory, VM_MEMORY, 0, e) < 0 ||
	    add_file(s, vm->machine, VM_MACHINE, 0, e) < 0 ||
	    add_file(s, vm->image, VM_IMAGE, BIND_WRITABLE, e) < 0 ||
	    add_file(s, vm->root, VM_ROOT, 0, e) < 0)
		return -1;
	return add_file(s, vm->disk, VM_DISK, BIND_WRITABLE, e);
}

int site_gather(struct site *s, struct err *e)
{
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return err_sys(e, "part from the host's mounts");
	for (size_t i = 0; i < s->system.count; i++)
		if (bind_open(&s->system.items[i], e) < 0)
			return -1;
	for (size_t i = 0; i < s->files.count; i++)
		if (bind_open(&s->files.items[i], e) < 0)
			return -1;
	return 0;
}

/* In the root that the site has become. Returns that. */
static int furnish(const struct site *s, struct err *e)
{
	for (size_t i = 0; i < s->system.count; i++)
		if (bind_attach(&s->system.items[i], &s->hidden, e) < 0)
			return -1;
	for (size_t i = 0; i < s->files.count; i++)
		if (bind_attach(&s->files.items[i], &(struct hidden){0}, e) < 0)
			return -1;
	int fd = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? err_sys(e, "open the VMM's root") : fd;
}

int site_enter(struct site *s, struct err *e)
{
	if (mount("airlock", BUILT_AT, "tmpfs",
		  MS_NOSUID | MS_NODEV | MS_NOEXEC,
		  "mode=0700,size=1m,nr_inodes=256") < 0 ||
	    chdir(BUILT_AT) < 0)
		return err_sys(e, "mount the VMM's root on " BUILT_AT);
	return birth_leave_host(e) < 0 ? -1 : furnish(s, e);
}

int site_for_jailer(struct site *s, const char *base, const char *jail,
		    struct err *e)
{
	AUTO(closep) int host = open("/", O_PATH | O_CLOEXEC);
	AUTO(freep) char *parts = xstrdup(jail);

	/* The jailer copies the VMM here, and makes its devices. */
	if (host < 0 ||
	    mount("airlock", base, "tmpfs", MS_NOSUID,
		  "mode=0700,size=128m,nr_inodes=256") < 0 ||
	    chdir(base) < 0)
		return err_sys(e, "mount the jail on %s", base);
	for (char *rest = parts; rest != NULL;) {
		const char *name = strsep(&rest, "/");

		if (mkdir(name, 0700) < 0 || chdir(name) < 0)
			return err_sys(e, "make %s", jail);
	}
	if (chroot(".") < 0)
		return err_sys(e, "enter %s", jail);
	AUTO(closep) int site = furnish(s, e);
	if (site >= 0 && (fchdir(host) < 0 || chroot(".") < 0))
		return err_sys(e, "leave %s", jail);
	return TAKE_FD(site);
}

void site_fini(struct site *s)
{
	binds_fini(&s->system);
	binds_fini(&s->files);
	hidden_fini(&s->hidden);
}
