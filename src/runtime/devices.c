#include "runtime/devices.h"

#include <unistd.h>

#define PROCESSORS "/sys/devices/system/cpu"

static const struct {
	const char *path;
	mode_t mode;
} folders[] = {
	{"dev/pts", 0755},
	{"dev/shm", 01777},
	{"sys/devices", 0755},
	{"sys/devices/system", 0755},
	{"sys/devices/system/cpu", 0755},
};

static const struct {
	const char *path, *to;
} links[] = {
	{"dev/fd", "/proc/self/fd"},	   {"dev/ptmx", "pts/ptmx"},
	{"dev/stderr", "/proc/self/fd/2"}, {"dev/stdin", "/proc/self/fd/0"},
	{"dev/stdout", "/proc/self/fd/1"},
};

static const char *const devices[] = {
	"/dev/full", "/dev/null",    "/dev/random",
	"/dev/tty",  "/dev/urandom", "/dev/zero",
};

int devices_build(int root, struct binds *binds, struct err *e)
{
	for (size_t i = 0; i < ARRAY_LEN(folders); i++)
		if (mkdirat(root, folders[i].path, folders[i].mode) < 0)
			return err_sys(e, "make /%s", folders[i].path);
	for (size_t i = 0; i < ARRAY_LEN(links); i++)
		if (symlinkat(links[i].to, root, links[i].path) < 0)
			return err_sys(e, "make /%s", links[i].path);
	for (size_t i = 0; i < ARRAY_LEN(devices); i++) {
		if (mknodat(root, devices[i] + 1, S_IFREG | 0644, 0) < 0)
			return err_sys(e, "make %s", devices[i]);
		if (binds_add(binds, devices[i], devices[i], BIND_DEVICE, e) <
		    0)
			return -1;
	}
	return binds_add(binds, PROCESSORS, PROCESSORS, BIND_OPTIONAL, e);
}
