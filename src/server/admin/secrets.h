/* Secrets through the API; the routes are declared in server/route.h. */
#pragma once

/*
 * Makes jansson wipe whatever it frees, as a secret's value passes through it.
 */
void secrets_start(void);
