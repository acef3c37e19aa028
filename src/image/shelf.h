/*
 * The layout of the state folder's "templates", for this module and the
 * builder. Whoever uses a folder in roots, unpacked or staging holds a shared
 * lock on it, and whoever would remove one must get the only lock.
 */
#pragma once

#include "image/template.h"

#define SHELF "templates"
#define SHELF_NAMES "names"
#define SHELF_ROOTS "roots"	  /* a folder for each digest */
#define SHELF_UNPACKED "unpacked" /* the layers of build steps */
#define SHELF_STAGING "staging"

/* In a template's folder, beside a hard link to each layer, named by digest. */
#define ROOT_MANIFEST "manifest"
#define ROOT_PASSWD "passwd" /* as in the forms */
#define ROOT_SIZE "size"     /* of its files, in decimal */
/* The numbers are the version of how a form is made. */
#define ROOT_BLOCK "block-1.ext4"
#define ROOT_FOLDER_PREFIX "folder-1"
#define FORM_NAME_SIZE 64

#define PASSWD_MAX (4 * MIB)

const char *shelf_form_name(const struct template_owner *owner,
			    char out[static FORM_NAME_SIZE]);

/* Opens a folder with a shared lock. Returns -1 and errno. */
MUST_CHECK int shelf_hold(int dir, const char *path);

/* Opens the template in this folder, which is one of roots or in staging. */
MUST_CHECK int shelf_load(int dir, const char *path, const char *digest,
			  struct template **out, struct err *e);
MUST_CHECK int shelf_open(int shelf, const char *digest, struct template **out,
			  struct err *e);

/* Opens the folder "templates" that holds it. */
MUST_CHECK int shelf_of(const struct template *t, struct err *e);

/* Work for airlock-builder, which reads it from its standard input. */
struct errand {
	enum {
		ERRAND_DERIVE,
		ERRAND_COLLECT,
	} kind;
	bool folder, block; /* the forms to make */
	struct template_owner owner;
	uint64_t max_bytes, max_files; /* 0 for the default */
};

#define ERRAND_ARGUMENT "--errand"
#define ERRAND_SHELF_FD 3
#define ERRAND_TEMPLATE_FD 4

/* Has it done, and waits. `template` is a template's folder, or -1. */
MUST_CHECK int shelf_errand(const struct errand *errand, int shelf,
			    int template, struct err *e);
