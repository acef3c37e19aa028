#include "server/e2b_templates/routes.h"

#include "base/mem.h"
#include "image/template.h"
#include "server/log.h"

const char *e2b_template_name(struct call *c, const char *id)
{
	struct slice name = slice_str(id);

	if (!slice_ends(name, S(":default")))
		return id;

	AUTO(freep) char *ours = xasprintf("%.*s:latest", (int)(name.len - strlen(":default")), id);
	return arena_str(&c->arena, slice_str(ours));
}

int e2b_template_delete(struct call *c, const char *id)
{
	const struct home *home = &c->server->settings->home;

	if (template_remove(home, c->principal.tenant, e2b_template_name(c, id), &c->error) < 0)
		return c->error.code == ERR_INVALID || c->error.code == ERR_NOT_FOUND
			? call_fail(c, API_NOT_FOUND, "%s", c->error.text) : call_failed(c);
	if (template_collect(home, &c->error) < 0)
		server_log_error("template_collect_failed", &c->error);
	return call_answer(c, 204, NULL);
}

const struct route e2b_template_routes[] = {
	{0},
};
