/*
 * Templates at rest in the state folder: immutable roots, named by digest, and
 * the names that each tenant has for them. What a template holds is untrusted.
 *
 * Every call blocks and may be made from any thread. A NULL tenant is
 * "default".
 *
 * Both forms of a template hold its layers, and on top what a sandbox needs:
 * - the folders /dev (empty), /proc, /sys, /run, /run/airlock, /tmp, /root,
 *   /home/user, /etc, /etc/airlock and /etc/ssl/certs, of which /dev, /proc
 *   and /sys are never links;
 * - /etc/resolv.conf, /etc/hosts and /etc/hostname, as on the host template;
 * - the accounts root and user in /etc/passwd and /etc/group.
 */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "base/home.h"
#include "image/manifest.h"

#define TEMPLATE_HOST "host"
/* These two are built from recipes. */
#define TEMPLATE_BASE "base"
#define TEMPLATE_INTERPRETER "code-interpreter-v1"
/* In the latter: starts the interpreter, unless it runs, and exits. */
#define TEMPLATE_INTERPRETER_START "/usr/local/bin/airlock-interpreter-start"
#define TEMPLATE_DIGEST_SIZE DIGEST_SIZE
#define TEMPLATE_NAME_MAX 255
#define TEMPLATE_TAG_MAX 128

/* What every sandbox is told of its network. */
#define TEMPLATE_HOST_NAME "airlock"
#define TEMPLATE_RESOLV_CONF "nameserver 169.254.0.22\n"
#define TEMPLATE_HOSTS                                                         \
	"127.0.0.1 localhost\n::1 localhost\n127.0.1.1 " TEMPLATE_HOST_NAME "\n"

struct template
{
	char digest[TEMPLATE_DIGEST_SIZE];
	int fd;		     /* its folder, which is kept while this is open */
	char *const *env;    /* K=V, up to a NULL */
	const char *workdir; /* or NULL */
	struct manifest manifest;
	struct arena arena;
};

/*
 * Opens NAME (which is NAME:latest), NAME:TAG, NAME@DIGEST or DIGEST among the
 * tenant's. A digest may be cut down to 12 digits. For "host", and for a NULL
 * name, *out is NULL. Fails with ERR_INVALID or ERR_NOT_FOUND.
 */
MUST_CHECK int template_open(const struct home *home, const char *tenant,
			     const char *name, struct template **out,
			     struct err *e);
/* NULL is harmless. */
void template_free(struct template *t);

static inline void template_freep(struct template **t)
{
	template_free(*t);
}

/* Finds an account by name or uid. NULL is "user". */
MUST_CHECK int template_find_user(const struct template *t, const char *user,
				  uid_t *uid, gid_t *gid, struct err *e);

/* Who owns the files of a folder form, on the host. */
struct template_owner {
	enum {
		OWNER_ONE,   /* uid and gid own everything */
		OWNER_RANGE, /* id n is uid + n, or gid + n */
		/* 1000 is the caller; the rest start there */
		OWNER_SUBORDINATE,
	} kind;
	uid_t uid;
	gid_t gid;
};

/*
 * The forms. Each returns a descriptor, at once if the form exists; otherwise
 * it runs airlock-builder, which takes as long as unpacking does.
 *
 * The block form is an ext4 image with no journal, open for reading. Its mode
 * is 0444, and /proc/self/fd gives a path to it for as long as t is open.
 */
MUST_CHECK int template_block(const struct template *t, struct err *e);
MUST_CHECK int template_folder(const struct template *t,
			       const struct template_owner *owner,
			       struct err *e);

struct template_info {
	char name[TEMPLATE_NAME_MAX + 1];
	char tag[TEMPLATE_TAG_MAX + 1];
	char digest[TEMPLATE_DIGEST_SIZE];
	uint64_t size_bytes; /* of the files in it */
	time_t built;	     /* when the tenant's oldest tag of it was set */
	time_t named;	     /* when the tag was last set */
};

/* The tenant's templates by name, then tag, for the caller to free(). */
MUST_CHECK int template_list(const struct home *home, const char *tenant,
			     struct template_info **out, size_t *count,
			     struct err *e);

/*
 * Removes NAME:TAG, or every tag that NAME, NAME@DIGEST or DIGEST covers.
 * Sandboxes that use it run on.
 */
MUST_CHECK int template_remove(const struct home *home, const char *tenant,
			       const char *name, struct err *e);

/* Gives a template of the tenant's another NAME:TAG, or moves that to it. */
MUST_CHECK int template_tag(const struct home *home, const char *tenant,
			    const struct template *t, const char *name,
			    struct err *e);

/*
 * A pin is a word, such as a snapshot's id, which keeps a template from
 * collection and lets the tenant open it by digest, whatever becomes of its
 * names. It is not listed. The caller vouches for the tenant's right to the
 * digest. Both calls may be repeated.
 */
MUST_CHECK int template_pin(const struct home *home, const char *tenant,
			    const char *digest, const char *pin, struct err *e);
MUST_CHECK int template_unpin(const struct home *home, const char *tenant,
			      const char *pin, struct err *e);

/* Runs airlock-builder to free the room of what nothing names or uses. */
MUST_CHECK int template_collect(const struct home *home, struct err *e);
