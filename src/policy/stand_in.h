/* The stand-in of one secret: harmless, and telling whose place it takes. */
#pragma once

#include "policy/policy.h"

/* The secret's name follows. */
#define STAND_IN_PREFIX POLICY_PLACEHOLDER "_"
