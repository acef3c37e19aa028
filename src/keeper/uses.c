#include "keeper/uses.h"

#include "audit/secret_use.h"

#define QUIET_MS 1000

/* Only the policy's own names count, so a gateway cannot fill the folder. */
static void note(struct uses *u, const struct context *ctx, struct slice name)
{
	uint64_t now_ms = loop_now_ms(ctx->loop);
	const struct binding *b;
	size_t i = 0;

	while ((b = policy_binding(ctx->policy, i)) != NULL &&
	       !slice_eq(slice_str(b->reference), name))
		i++;
	if (b == NULL)
		return;

	struct use *last = &u->recent[i % ARRAY_LEN(u->recent)];
	if (last->binding == i && last->generation == ctx->generation &&
	    now_ms - last->noted_ms < QUIET_MS)
		return;
	*last = (struct use){i, ctx->generation, now_ms};
	secret_use_note(ctx->spec->settings.home.fd, ctx->vault.tenant, name);
}

void uses_note(struct uses *u, const struct context *ctx,
	       const struct audit_record *r)
{
	for (struct slice rest = r->secret; rest.len > 0;)
		note(u, ctx, slice_cut(&rest, ','));
}
