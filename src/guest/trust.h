/*
 * Puts the keeper's bundle where clients look for roots, in any template and
 * with none of the template's tools.
 */
#pragma once

#include "base/err.h"
#include "base/slice.h"

#define TRUST_FOLDER "/etc/airlock"
#define TRUST_CA "/etc/airlock/ca.pem"
#define TRUST_BUNDLE "/etc/airlock/bundle.pem"
#define TRUST_KEYSTORE "/etc/airlock/bundle.p12"
#define TRUST_PYTHON "/etc/airlock/python"

#define TRUST_CA_NAME "airlock-sandbox" /* among the system's roots */

#define TRUST_FILES 3

struct trust {
	int root; /* the folder that stands for / */
	/* empty files that are yet to be filled, or -1 */
	int held[TRUST_FILES];
};

void trust_init(struct trust *t, int root);

/*
 * Installs a PEM bundle, which begins with the sandbox's CA. Each file is
 * replaced in one step, so running clients never see a part.
 */
MUST_CHECK int trust_install(struct trust *t, struct slice bundle,
			     struct err *e);

/*
 * Installs empty files, under leases: whoever opens one raises SIGIO in this
 * process, and waits for trust_install() to fill it or for trust_release().
 * *leased is false if the kernel grants none, and so nobody will wait.
 */
MUST_CHECK int trust_hold(struct trust *t, bool *leased, struct err *e);
void trust_release(struct trust *t);

/*
 * Whether a relative path is one that we replace, or a folder that we write in.
 */
bool trust_is_usual_place(const char *path);
bool trust_is_on_the_way(const char *path);
