#include "runtime/host_template.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "runtime/path.h"

static const struct {
	const char *path;
	mode_t mode;
} folders[] = {
	{"dev", 0755},	       {"sys", 0755},	    {"etc", 0755},
	{"etc/airlock", 0755}, {"etc/ssl", 0755},   {"etc/ssl/certs", 0755},
	{"home", 0755},	       {"home/user", 0755}, {"proc", 0555},
	{"root", 0755},	       {"run", 0755},	    {"tmp", 01777},
	{"var", 0755},	       {"var/tmp", 01777},
};

static const struct {
	const char *path, *text;
} files[] = {
	{"etc/passwd", "root:x:0:0:root:/root:/bin/sh\n"
		       "user:x:1000:1000:user:/home/user:/bin/sh\n"
		       "nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n"},
	{"etc/group", "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n"},
	{"etc/hostname", TEMPLATE_HOST_NAME "\n"},
	{"etc/hosts", TEMPLATE_HOSTS},
	{"etc/nsswitch.conf",
	 "passwd: files\ngroup: files\nhosts: files dns\n"},
	{"etc/resolv.conf", TEMPLATE_RESOLV_CONF},
	/* A mounted repository may seem to be nobody's. */
	{"etc/gitconfig", "[safe]\n\tdirectory = *\n"},
};

static const struct {
	const char *path, *to;
} links[] = {
	{"etc/mtab", "/proc/self/mounts"},
	{"etc/os-release", "../usr/lib/os-release"},
	{"var/run", "../run"},
};

static const struct {
	const char *path;
	unsigned flags;
} borrowed[] = {
	{"/usr", 0},
	/* Not the rest of these folders, which may hold keys and passwords. */
	{"/etc/maven/logging", BIND_OPTIONAL},
	{"/etc/maven/m2.conf", BIND_OPTIONAL},
	{"/etc/ssl/openssl.cnf", BIND_OPTIONAL},
};

static const char *const borrowed_from_etc[] = {
	"alternatives", "crypto-policies", "fonts",	"java",	    "java-*",
	"ld.so.cache",	"mime.types",	   "protocols", "services",
};

/* Links into /usr on most machines, and folders on the rest. */
static const char *const beside_usr[] = {"/bin", "/lib", "/lib64", "/sbin"};

static int make_skeleton(int root, struct err *e)
{
	for (size_t i = 0; i < ARRAY_LEN(folders); i++)
		if (mkdirat(root, folders[i].path, folders[i].mode) < 0)
			return err_sys(e, "make /%s", folders[i].path);
	for (size_t i = 0; i < ARRAY_LEN(files); i++)
		if (file_write(root, files[i].path, slice_str(files[i].text),
			       0644, e) < 0)
			return -1;
	for (size_t i = 0; i < ARRAY_LEN(links); i++)
		if (symlinkat(links[i].to, root, links[i].path) < 0)
			return err_sys(e, "make /%s", links[i].path);
	return 0;
}

static int mirror(int root, const char *path, struct binds *binds,
		  struct err *e)
{
	char to[PATH_MAX] = "";

	if (readlink(path, to, sizeof(to) - 1) < 0)
		return binds_add(binds, path, path, BIND_OPTIONAL, e);
	if (symlinkat(to, root, path + 1) < 0)
		return err_sys(e, "make %s", path);
	return 0;
}

static bool is_borrowed(const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(borrowed_from_etc); i++)
		if (name[0] == borrowed_from_etc[i][0] &&
		    fnmatch(borrowed_from_etc[i], name, 0) == 0)
			return true;
	return false;
}

static int borrow_from_etc(struct binds *binds, struct err *e)
{
	DIR *etc = opendir("/etc");
	int result = 0;

	if (etc == NULL)
		return err_sys(e, "/etc");
	for (struct dirent *d; result == 0 && (d = readdir(etc)) != NULL;) {
		if (!is_borrowed(d->d_name))
			continue;
		AUTO(freep) char *path = path_join("/etc", d->d_name);
		result = binds_add(binds, path, path, BIND_OPTIONAL, e);
	}
	closedir(etc);
	return result;
}

int host_template_build(int root, struct binds *binds, struct err *e)
{
	if (make_skeleton(root, e) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(beside_usr); i++)
		if (mirror(root, beside_usr[i], binds, e) < 0)
			return -1;
	for (size_t i = 0; i < ARRAY_LEN(borrowed); i++)
		if (binds_add(binds, borrowed[i].path, borrowed[i].path,
			      borrowed[i].flags, e) < 0)
			return -1;
	return borrow_from_etc(binds, e);
}
