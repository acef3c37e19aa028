#include "policy/widen.h"

#include "base/reader.h"
#include "policy/model.h"

static bool covers(const struct selector *outer, const struct selector *inner)
{
	return !selector_narrows(outer) && selector_includes(outer, inner);
}

/* Only a port that is listed carries other protocols than the web's. */
static bool is_needless(const struct policy *p, const struct selector *last)
{
	for (const struct selector *s = p->allow.items; s < last; s++)
		if (s->ports.count > 0 && covers(s, last))
			return true;
	return p->default_allow;
}

int policy_widen(struct policy *p, struct slice host_and_port, struct err *e)
{
	bool intercept = p->intercept || !policy_allows_anything(p);

	if (policy_add_allow(p, host_and_port, e) < 0)
		return -1;
	p->intercept = intercept;

	const struct selector *added = &p->allow.items[p->allow.count - 1];
	for (size_t i = 0; i < p->deny.count; i++)
		if (covers(&p->deny.items[i], added))
			return err_set(
				e, ERR_DENIED,
				"%s denies %.*s, and a denial wins; replace the policy with `airlock policy set`",
				p->deny.items[i].place, SLICE_FMT(added->text));
	if (!is_needless(p, added))
		return 1;
	p->allow.count--;
	return 0;
}

int policy_widen_json(struct slice document, struct slice hosts,
		      struct buf *out, struct err *e)
{
	AUTO(policy_freep) struct policy *p = NULL;

	if (policy_parse(document, &p, e) < 0)
		return -1;
	for (struct reader r = rd_new(hosts); rd_more(&r);)
		if (policy_widen(p, rd_str16(&r), e) < 0)
			return -1;
	policy_write_json(p, out);
	if (out->bad)
		return err_set(e, ERR_LIMIT, "the policy is over %zu bytes",
			       out->cap);
	return 0;
}
