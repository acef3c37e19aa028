#include "runtime/vm/kernel.h"

#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"

static int check_format(int folder, struct err *e)
{
	char room[64];
	struct buf text = buf_over(room, sizeof(room));

	if (file_read(folder, KERNEL_FORMAT, &text, e) < 0)
		return -1;
	if (!slice_eq(buf_slice(&text), S(KERNEL_FORMAT_TEXT)))
		return err_set(e, ERR_INVALID,
			       "another version of airlock prepared it");
	return 0;
}

static int open_files(int folder, struct kernel *out, struct err *e)
{
	out->image = openat(folder, KERNEL_IMAGE, O_RDONLY | O_CLOEXEC);
	if (out->image < 0)
		return err_sys(e, KERNEL_IMAGE);
	out->modules = openat(folder, KERNEL_MODULES, O_RDONLY | O_CLOEXEC);
	return out->modules < 0 ? err_sys(e, KERNEL_MODULES) : 0;
}

int kernel_open(const struct home *home, struct kernel *out, struct err *e)
{
	AUTO(closep)
	int folder = openat(home->fd, KERNEL_CURRENT,
			    O_PATH | O_DIRECTORY | O_CLOEXEC);

	*out = (struct kernel){-1, -1};
	if (folder < 0 && errno == ENOENT)
		return err_set(
			e, ERR_NOT_FOUND,
			"there is no guest kernel yet; run `airlock kernel install`");
	if (folder < 0)
		return err_sys(e, "%s/" KERNEL_CURRENT, home->path);
	if (check_format(folder, e) < 0 || open_files(folder, out, e) < 0)
		return err_wrap(
			e,
			"the guest kernel needs `airlock kernel install` again");
	return 0;
}

void kernel_close(struct kernel *k)
{
	closep(&k->image);
	closep(&k->modules);
}
