/*
 * Where a request of E2B's is meant to go, and whether its caller may go there.
 * Every header and the target are distrusted.
 */
#pragma once

#include "server/call.h"
#include "store/e2b.h"

#define E2B_ENVD_PORT 49983
#define E2B_INTERPRETER_PORT 49999
#define E2B_ENVD_VERSION "0.6.4" /* by which the SDKs choose features */
#define E2B_ID_LEN 32
/* Two labels, since no certificate can be for "*.localhost". */
#define E2B_LOCAL_DOMAIN "sandbox.localhost"

/* A sandbox's id as E2B spells it: only the digits. Lasts as the call does. */
const char *e2b_id(struct call *c, const char *sandbox_id);
/* The other way. False if it is malformed. */
MUST_CHECK bool e2b_id_read(struct slice id, char out[static ID_SIZE]);

/*
 * For the gate: fills c->aim, and says which routes may serve the call. What a
 * browser asks of a sandbox's name never gets those of the API.
 */
enum route_set e2b_aim(struct call *c);

/* Whether the request bears the access token of c->e2b. */
bool e2b_has_token(const struct call *c);

/* The rest run in a transaction, and a failure is the call's answer. */

/* For ACCESS_ENVD and ACCESS_PORT: sets c->sandbox, c->e2b and the tenant. */
MUST_CHECK int e2b_identify(struct call *c);
/* Sets the first two to the tenant's sandbox of that id, or answers 404. */
MUST_CHECK int e2b_find(struct call *c, const char *id);
