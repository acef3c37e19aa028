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

/*
 * Installs a PEM bundle, which begins with the sandbox's CA, beneath the folder
 * root. Each file is replaced in one step, so running clients never see a part.
 */
MUST_CHECK int trust_install(int root, struct slice bundle, struct err *e);
