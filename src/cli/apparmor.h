/* The AppArmor profile that lets an ordinary user's keeper make namespaces. */
#pragma once

#include "base/err.h"

#define APPARMOR_FILE "/etc/apparmor.d/airlock"

/* Whether APPARMOR_FILE is the profile for this copy of airlock. */
bool apparmor_installed(void);

/* Writes and loads it, or leaves things as they were. Needs root. */
MUST_CHECK int apparmor_install(struct err *e);
