/* airlock kernel install */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "builder/commands.h"
#include "builder/kernel/apt.h"
#include "builder/kernel/modules.h"
#include "builder/kernel/unpack.h"
#include "runtime/vm/kernel.h"

/* Beside KERNEL_CURRENT. The last is kept for machines that are starting. */
#define DOWNLOAD KERNEL_FOLDER "/download"
#define NEXT KERNEL_FOLDER "/next"
#define PREVIOUS KERNEL_FOLDER "/previous"

#define RELEASE_MAX 64

struct prepared {
	struct buf image, modules;
	struct slice release;
};

static void prepared_fini(struct prepared *k)
{
	buf_fini(&k->image);
	buf_fini(&k->modules);
}

static void discard(const struct home *home, const char *name)
{
	if (dir_remove(home->fd, name) < 0)
		log_say("cannot remove %s/%s: %s", home->path, name,
			strerror(errno));
}

static int download(const struct home *home, struct buf *out, struct err *e)
{
	discard(home, DOWNLOAD);

	AUTO(closep) int scratch = home_subfolder(home->fd, DOWNLOAD, e);
	int result = scratch < 0 ? -1 : apt_fetch_kernel(scratch, out, e);

	discard(home, DOWNLOAD);
	if (result < 0)
		return err_wrap(
			e,
			"cannot get Debian's cloud kernel (give its package with --from, or another kernel with --kernel)");
	return 0;
}

static int gather(const struct cli_args *args, const struct home *home,
		  struct kernel_parts *parts, struct err *e)
{
	AUTO(buf_fini) struct buf package = buf_new(KERNEL_FILE_MAX);
	const char *image = cli_value(args, "kernel");
	const char *file = cli_value(args, "from");

	if (image != NULL)
		return parts_from_files(parts, image,
					cli_value(args, "modules"), e);
	if ((file != NULL ? file_read(AT_FDCWD, file, &package, e)
			  : download(home, &package, e)) < 0)
		return -1;
	if (parts_from_package(parts, buf_slice(&package), e) < 0)
		return err_wrap(e, "%s", file != NULL ? file : "the download");
	return 0;
}

static int prepare(const struct kernel_parts *parts, struct prepared *k,
		   struct err *e)
{
	if (unpack_vmlinux(parts->image, &k->image, e) < 0)
		return err_wrap(e, "the kernel's image");
	k->release = elf_kernel_release(buf_slice(&k->image));
	if (k->release.len == 0 || k->release.len > RELEASE_MAX)
		return err_set(e, ERR_INVALID,
			       "the kernel's image is not that of Linux");
	return modules_pack(parts, k->release, &k->modules, e);
}

/* The VMM is another user, whatever our umask. */
static int write_public(int dir, const char *name, struct slice content,
			struct err *e)
{
	AUTO(closep)
	int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			0644);

	if (fd < 0 || fchmod(fd, 0644) < 0)
		return err_sys(e, "create %s", name);
	if (fd_write_all(fd, content, e) < 0)
		return err_wrap(e, "%s", name);
	return fsync(fd) < 0 ? err_sys(e, "write %s", name) : 0;
}

static int write_next(const struct home *home, const struct prepared *k,
		      struct err *e)
{
	AUTO(freep) char *version = xasprintf("%.*s\n", SLICE_FMT(k->release));
	AUTO(closep) int dir = home_subfolder(home->fd, NEXT, e);

	if (dir < 0 ||
	    write_public(dir, KERNEL_IMAGE, buf_slice(&k->image), e) < 0 ||
	    write_public(dir, KERNEL_MODULES, buf_slice(&k->modules), e) < 0 ||
	    write_public(dir, KERNEL_VERSION, slice_str(version), e) < 0 ||
	    write_public(dir, KERNEL_FORMAT, S(KERNEL_FORMAT_TEXT), e) < 0)
		return -1;
	return fsync(dir) < 0 ? err_sys(e, "write %s", NEXT) : 0;
}

static int make_current(const struct home *home, struct err *e)
{
	int dir = home->fd;

	if (renameat2(dir, NEXT, dir, KERNEL_CURRENT, RENAME_EXCHANGE) == 0) {
		discard(home, PREVIOUS);
		renameat(dir, NEXT, dir, PREVIOUS);
	} else if (errno != ENOENT ||
		   renameat(dir, NEXT, dir, KERNEL_CURRENT) < 0) {
		return err_sys(e, "replace %s/%s", home->path, KERNEL_CURRENT);
	}
	return 0;
}

static int publish(const struct home *home, const struct prepared *k,
		   struct err *e)
{
	discard(home, NEXT);

	int result = write_next(home, k, e) < 0 ? -1 : make_current(home, e);

	discard(home, NEXT);
	return result;
}

static int install(const struct cli_args *args, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(parts_fini) struct kernel_parts parts = {0};
	AUTO(prepared_fini)
	struct prepared k = {buf_new(KERNEL_FILE_MAX), buf_new(256 * MIB)};
	AUTO(buf_fini) struct buf text = buf_new(KIB);
	bool own = cli_value(args, "kernel") != NULL;

	if (own && cli_value(args, "from") != NULL)
		return cli_misuse(args, "give --from or --kernel, not both");
	if (!own && cli_value(args, "modules") != NULL)
		return cli_misuse(args, "--modules goes with --kernel");
	if (home_open(&home, e) < 0)
		return -1;

	AUTO(closep) int lock = home_subfolder(home.fd, KERNEL_FOLDER, e);
	if (lock < 0)
		return -1;
	if (flock(lock, LOCK_EX) < 0)
		return err_sys(e, "lock %s/%s", home.path, KERNEL_FOLDER);
	if (gather(args, &home, &parts, e) < 0 || prepare(&parts, &k, e) < 0 ||
	    publish(&home, &k, e) < 0)
		return -1;
	buf_printf(&text, "%.*s\n", SLICE_FMT(k.release));
	return cli_print(&text, e);
}

static const struct cli_option options[] = {
	{"from", "FILE", "A Debian kernel package, instead of a download"},
	{"kernel", "FILE", "A kernel of your own, as an ELF file or a bzImage"},
	{"modules", "DIR", "Its modules, such as /lib/modules/RELEASE"},
	{0},
};

const struct cli_command kernel_install_command = {
	.name = "kernel install",
	.summary = "Prepare the guest kernel for microVMs",
	.details =
		"Downloads the newest of Debian's cloud kernels through apt, which needs no\n"
		"root, and prints its release. Running sandboxes keep the kernel that they have.",
	.options = options,
	.run = install,
};
