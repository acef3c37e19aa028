#include "guest/trust.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/pem.h"
#include "guest/keystore.h"
#include "guest/sitecustomize.h"

#define LOCAL_ROOTS "/usr/local/share/ca-certificates"
#define STAGING TRUST_FOLDER "/.new"

static const char *const folders[] = {
	"/etc",		  TRUST_FOLDER,		 TRUST_PYTHON, "/etc/ssl",
	"/etc/ssl/certs", "/etc/ssl/certs/java", LOCAL_ROOTS,
};

static const char *const files[TRUST_FILES] = {TRUST_CA, TRUST_BUNDLE,
					       TRUST_KEYSTORE};

/* For clients that ignore their variable, or have lost it, as under sudo. */
static const struct {
	const char *ours, *usual;
} usual_places[] = {
	{TRUST_BUNDLE, "/etc/ssl/certs/ca-certificates.crt"},
	{TRUST_BUNDLE, "/etc/ssl/cert.pem"},
	{TRUST_BUNDLE, "/etc/ssl/ca-bundle.pem"},
	{TRUST_BUNDLE, "/etc/pki/tls/certs/ca-bundle.crt"},
	{TRUST_BUNDLE, "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"},
	{TRUST_KEYSTORE, "/etc/ssl/certs/java/cacerts"},
	{TRUST_KEYSTORE, "/etc/pki/ca-trust/extracted/java/cacerts"},
	/* So that a bundle which update-ca-certificates makes has it too. */
	{TRUST_CA, LOCAL_ROOTS "/" TRUST_CA_NAME ".crt"},
};

static const char *relative(const char *path)
{
	return path + 1;
}

bool trust_is_usual_place(const char *path)
{
	for (size_t i = 0; i < ARRAY_LEN(usual_places); i++)
		if (strcmp(path, relative(usual_places[i].usual)) == 0)
			return true;
	return false;
}

bool trust_is_on_the_way(const char *path)
{
	size_t len = strlen(path);

	for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
		const char *folder = relative(folders[i]);

		if (strncmp(folder, path, len) == 0 &&
		    (folder[len] == '/' || folder[len] == '\0'))
			return true;
	}
	return false;
}

static int replace(int root, const char *path, struct slice content,
		   struct err *e)
{
	if (file_write(root, relative(STAGING), content, 0644, e) < 0) {
		unlinkat(root, relative(STAGING), 0);
		return err_wrap(e, "write %s", path);
	}
	if (renameat(root, relative(STAGING), root, relative(path)) < 0)
		return err_sys(e, "replace %s", path);
	return 0;
}

/*
 * A template may lack any of these folders, so failure is no error. Neither
 * call crosses a mount, which keeps us out of what the operator has mounted.
 */
static void link_if_possible(int root, const char *ours, const char *usual)
{
	if (linkat(root, relative(ours), root, relative(STAGING), 0) < 0)
		return;
	renameat(root, relative(STAGING), root, relative(usual));
	unlinkat(root, relative(STAGING), 0);
}

static void make_folders(int root)
{
	for (size_t i = 0; i < ARRAY_LEN(folders); i++)
		mkdirat(root, relative(folders[i]), 0755);
}

static int point_clients_at_files(int root, struct err *e)
{
	for (size_t i = 0; i < ARRAY_LEN(usual_places); i++)
		link_if_possible(root, usual_places[i].ours,
				 usual_places[i].usual);
	return replace(root, TRUST_PYTHON "/sitecustomize.py", S(SITECUSTOMIZE),
		       e);
}

void trust_init(struct trust *t, int root)
{
	t->root = root;
	for (size_t i = 0; i < TRUST_FILES; i++)
		t->held[i] = -1;
}

int trust_hold(struct trust *t, bool *leased, struct err *e)
{
	int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;

	*leased = true;
	make_folders(t->root);
	for (size_t i = 0; i < TRUST_FILES; i++) {
		t->held[i] = openat(t->root, relative(files[i]), flags, 0644);
		if (t->held[i] < 0)
			return err_sys(e, "make %s", files[i]);
		if (fcntl(t->held[i], F_SETLEASE, F_WRLCK) < 0)
			*leased = false;
	}
	return point_clients_at_files(t->root, e);
}

void trust_release(struct trust *t)
{
	for (size_t i = 0; i < TRUST_FILES; i++) {
		/* Closing is not enough while a new child has a copy. */
		if (t->held[i] >= 0)
			fcntl(t->held[i], F_SETLEASE, F_UNLCK);
		closep(&t->held[i]);
	}
}

int trust_install(struct trust *t, struct slice bundle, struct err *e)
{
	AUTO(buf_fini) struct buf keystore = buf_new(KEYSTORE_MAX);
	struct slice rest = bundle, first;

	if (!pem_next_certificate(&rest, &first))
		return err_set(e, ERR_INVALID, "the bundle has no certificate");
	if (keystore_write(&keystore, bundle, e) < 0)
		return -1;

	const struct slice contents[TRUST_FILES] = {
		slice_head(bundle, bundle.len - rest.len + 1),
		bundle,
		buf_slice(&keystore),
	};
	make_folders(t->root);
	for (size_t i = 0; i < TRUST_FILES; i++) {
		/* Those who wait have found the old file already. */
		if (t->held[i] >= 0 &&
		    fd_write_all(t->held[i], contents[i], e) < 0)
			return err_wrap(e, "write %s", files[i]);
		if (replace(t->root, files[i], contents[i], e) < 0)
			return -1;
	}
	if (point_clients_at_files(t->root, e) < 0)
		return -1;
	trust_release(t);
	return 0;
}
