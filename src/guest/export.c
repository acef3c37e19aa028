/*
 * The service "export": writes what has changed in the sandbox to standard
 * output, as a layer. Nothing that the guest itself put there is part of it.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/pem.h"
#include "base/text.h"
#include "guest/service.h"
#include "guest/trust.h"
#include "wire/ustar.h"

#define OUTPUT_BATCH (64 * KIB)
#define BUNDLE_MAX (4 * MIB)
#define HASHED_ROOTS "etc/ssl/certs/"

struct export
{
	struct ustar layer;
	struct buf output;
	struct buf ca_pem, ca_der; /* empty if no client has asked for them */
	ino_t trust_files[TRUST_FILES];
};

static int flush(struct export *x, struct err *e)
{
	int result = fd_write_all(STDOUT_FILENO, buf_slice(&x->output), e);

	buf_clear(&x->output);
	return result;
}

static int on_bytes(struct ustar *l, struct slice bytes, struct err *e)
{
	struct export *x = CONTAINER_OF(l, struct export, layer);

	if (buf_len(&x->output) + bytes.len > OUTPUT_BATCH && flush(x, e) < 0)
		return -1;
	if (bytes.len > OUTPUT_BATCH)
		return fd_write_all(STDOUT_FILENO, bytes, e);
	buf_put(&x->output, bytes);
	return 0;
}

/* Leaves out empty if the node is not a file that could be a bundle. */
static void read_small(const struct ustar_node *n, struct buf *out)
{
	struct err ignored;

	/* An empty one may be held under a lease, and opening it would wait. */
	if (!S_ISREG(n->st.st_mode) || n->st.st_size == 0 ||
	    (size_t)n->st.st_size > out->cap ||
	    file_read(n->dir, n->name, out, &ignored) < 0)
		buf_clear(out);
}

static void learn_trust(struct export *x)
{
	static const char *const files[TRUST_FILES] = {TRUST_CA, TRUST_BUNDLE,
						       TRUST_KEYSTORE};
	struct slice base64;

	for (size_t i = 0; i < TRUST_FILES; i++) {
		struct ustar_node n = {SERVICE_UPPER_FD, files[i] + 1};

		if (fstatat(n.dir, n.name, &n.st, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		x->trust_files[i] = n.st.st_ino;
		if (i == 0)
			read_small(&n, &x->ca_pem);
	}

	struct slice pem = buf_slice(&x->ca_pem);
	if (!pem_next_certificate(&pem, &base64) ||
	    !text_unbase64(&x->ca_der, base64))
		buf_clear(&x->ca_pem);
}

static bool holds(const struct buf *content, const struct buf *part)
{
	return buf_len(part) > 0 &&
	       slice_holds(buf_slice(content), buf_slice(part));
}

/* `openssl rehash` also takes a bundle of our one certificate for a root. */
static bool is_link_to_ca(const struct ustar_node *n)
{
	char target[PATH_MAX] = "";

	if (!slice_starts(slice_str(n->path), S(HASHED_ROOTS)) ||
	    readlinkat(n->dir, n->name, target, sizeof(target) - 1) < 0)
		return false;
	return strstr(target, TRUST_CA_NAME) != NULL ||
	       (slice_ends(slice_str(n->name), S(".0")) &&
		strcmp(target, "ca-certificates.crt") == 0);
}

/*
 * A bundle that a step has made anew, as ca-certificates does, is not ours,
 * unless it has our certificate in a form that cannot be cut out.
 */
static bool is_ours(const struct export *x, const struct ustar_node *n)
{
	AUTO(buf_fini) struct buf content = buf_new(BUNDLE_MAX);

	if (ustar_leaves_out(n->path) || is_link_to_ca(n))
		return true;
	if (!trust_is_usual_place(n->path) || !S_ISREG(n->st.st_mode))
		return false;
	for (size_t i = 0; i < TRUST_FILES; i++)
		if (n->st.st_ino == x->trust_files[i])
			return true;
	read_small(n, &content);
	return holds(&content, &x->ca_der);
}

/* One that the guest has made or written in, as a layer would imply it. */
static bool is_implied(const struct ustar_node *folder)
{
	return trust_is_on_the_way(folder->path) && folder->st.st_uid == 0 &&
	       folder->st.st_gid == 0 &&
	       (folder->st.st_mode & ALLPERMS) == 0755;
}

/* A step that copies the bundle elsewhere gets it without our certificate. */
static int add_without_ca(struct export *x, const struct ustar_node *n,
			  struct slice rest, struct err *e)
{
	AUTO(buf_fini) struct buf kept = buf_new(BUNDLE_MAX);
	struct ustar_entry entry = ustar_entry_of(n->path, &n->st);
	struct slice ca = buf_slice(&x->ca_pem);
	const uint8_t *at;

	while (rest.len > 0 &&
	       (at = memmem(rest.ptr, rest.len, ca.ptr, ca.len)) != NULL) {
		size_t before = (size_t)(at - rest.ptr);

		buf_put(&kept, slice_head(rest, before));
		rest = slice_skip(rest, before + ca.len);
	}
	buf_put(&kept, rest);
	entry.size = buf_len(&kept);
	if (ustar_header(&x->layer, &entry, e) < 0)
		return -1;
	return ustar_data(&x->layer, buf_slice(&kept), e);
}

static int add_marker(struct export *x, struct slice folder, const char *prefix,
		      const char *name, struct err *e)
{
	AUTO(freep)
	char *path = xasprintf("%.*s%s%s", SLICE_FMT(folder), prefix, name);

	return ustar_header(&x->layer, &(struct ustar_entry){path, S_IFREG}, e);
}

static int add_folder(struct export *x, const struct ustar_node *n,
		      struct err *e)
{
	AUTO(closep)
	int fd = openat(n->dir, n->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	char opaque = 0;

	if (fd < 0)
		return err_sys(e, "open /%s", n->path);
	if (fgetxattr(fd, "user.overlay.opaque", &opaque, 1) < 0)
		opaque = 0;
	if (is_implied(n) && opaque != 'y')
		return 0;
	if (ustar_add(&x->layer, n, ustar_entry_of(n->path, &n->st), e) < 0)
		return -1;
	if (opaque != 'y')
		return 0;
	return add_marker(x, slice_str(n->path), "/", USTAR_OPAQUE, e);
}

static int visit(void *owner, const struct ustar_node *n, struct err *e)
{
	AUTO(buf_fini) struct buf content = buf_new(BUNDLE_MAX);
	struct slice folder =
		slice_of(n->path, strlen(n->path) - strlen(n->name));
	struct export *x = owner;

	if (is_ours(x, n))
		return USTAR_PASS;
	if (S_ISDIR(n->st.st_mode))
		return add_folder(x, n, e);
	if (S_ISCHR(n->st.st_mode) && n->st.st_rdev == 0)
		return add_marker(x, folder, USTAR_WHITEOUT, n->name, e);
	if (buf_len(&x->ca_pem) > 0)
		read_small(n, &content);
	if (holds(&content, &x->ca_pem))
		return add_without_ca(x, n, buf_slice(&content), e);
	return ustar_add(&x->layer, n, ustar_entry_of(n->path, &n->st), e);
}

int export_main(char *const argv[])
{
	struct export x = {
		.layer.write = on_bytes,
		.output = buf_new(OUTPUT_BATCH),
		.ca_pem = buf_new(BUNDLE_MAX),
		.ca_der = buf_new(BUNDLE_MAX),
	};
	struct err e;

	/* Anywhere but under the head of a sandbox, this would end the host. */
	if (slice_eq(slice_str(argv[1]), S(USTAR_EXPORT_FINAL)) &&
	    getppid() == 1)
		kill(-1, SIGKILL);
	learn_trust(&x);
	if (ustar_walk(SERVICE_UPPER_FD, visit, &x, &e) < 0 ||
	    ustar_end(&x.layer, &e) < 0 || flush(&x, &e) < 0) {
		log_say("%s", e.text);
		return 1;
	}
	return 0;
}
