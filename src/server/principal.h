/*
 * Who is calling, and what the operator lets them have. All but the last run
 * inside a call's transaction, and a failure is the call's answer.
 */
#pragma once

#include "base/slice.h"

struct call;
struct route;
struct sandbox_row;

struct principal {
	const char *tenant;
	const char *key_id;	       /* NULL under --no-auth */
	const struct key_terms *terms; /* its defaults and ceiling; or NULL */
};

/*
 * Fills c->principal from c->bearer, in c->arena, and changes no row. A 401
 * names the remedy. Not called under --no-auth, where the tenant is "default".
 */
MUST_CHECK int principal_authenticate(struct call *c);

/*
 * For a new sandbox, as the caller asked for it: fills in the key's defaults,
 * holds it to the ceiling and the tenant's quotas, and sets its profiles and
 * effective policy. Where the operator chose the template, sets template_tenant
 * to "default". A template that is still NULL then becomes the server's.
 */
MUST_CHECK int principal_admit(struct call *c, struct sandbox_row *row);

/*
 * The same for a change of row->policy alone, where NULL asks for the default.
 */
MUST_CHECK int principal_admit_policy(struct call *c, struct sandbox_row *row);

/* Fails if the sandbox has more than the calling key's ceiling allows. */
MUST_CHECK int principal_may_use(struct call *c, const struct sandbox_row *row);

/* On the loop, at the end of every call. route and tenant may be NULL. */
void metrics_count_call(const struct route *route, const char *tenant,
			uint16_t status, uint64_t duration_us);
