#include "guest/trust.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/pem.h"
#include "guest/keystore.h"
#include "sitecustomize.h"

#define STAGING TRUST_FOLDER "/.new"

static const char *const folders[] = {
	TRUST_FOLDER,	  TRUST_PYTHON,		 "/etc/ssl",
	"/etc/ssl/certs", "/etc/ssl/certs/java",
};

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
};

static const char *relative(const char *path)
{
	return path + 1;
}

static int replace(int root, const char *path, struct slice content,
		   struct err *e)
{
	if (file_write(root, relative(STAGING), content, 0644, e) < 0)
		return err_wrap(e, "write %s", path);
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

int trust_install(int root, struct slice bundle, struct err *e)
{
	AUTO(buf_fini) struct buf keystore = buf_new(KEYSTORE_MAX);
	struct slice rest = bundle, first;

	if (!pem_next_certificate(&rest, &first))
		return err_set(e, ERR_INVALID, "the bundle has no certificate");
	struct slice ca = slice_head(bundle, bundle.len - rest.len + 1);
	if (keystore_write(&keystore, bundle, e) < 0)
		return -1;

	for (size_t i = 0; i < ARRAY_LEN(folders); i++)
		mkdirat(root, relative(folders[i]), 0755);
	if (replace(root, TRUST_CA, ca, e) < 0 ||
	    replace(root, TRUST_BUNDLE, bundle, e) < 0 ||
	    replace(root, TRUST_KEYSTORE, buf_slice(&keystore), e) < 0 ||
	    replace(root, TRUST_PYTHON "/sitecustomize.py", S(SITECUSTOMIZE),
		    e) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(usual_places); i++)
		link_if_possible(root, usual_places[i].ours,
				 usual_places[i].usual);
	return 0;
}
