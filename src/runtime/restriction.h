/* Why this machine may refuse user namespaces, and what to do about it. */
#pragma once

#include "base/err.h"

/* Whether AppArmor keeps them from programs that have no profile. */
bool restriction_by_apparmor(void);

/* Adds the likely cause and its remedy to a refusal by the kernel. */
void restriction_explain(struct err *e);
