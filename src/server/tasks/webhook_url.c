#include "policy/policy.h"
#include "server/tasks/webhook.h"

int webhook_url_parse(struct slice text, struct url *out, struct err *e)
{
	if (url_parse(text, "a webhook's URL", out, e) < 0)
		return -1;
	if (policy_reserves(&out->to.host))
		return err_set(e, ERR_INVALID,
			       "%s exists only inside a sandbox",
			       POLICY_RESERVED_HOST);
	return 0;
}

int webhook_url_check(const char *text, struct err *e)
{
	struct url url;

	return webhook_url_parse(slice_str(text), &url, e);
}
