/* What --allow and --with add to a policy. */
#include "base/nearest.h"
#include "policy/model.h"
#include "preset_rows.h"

static const struct {
	const char *name, *text;
} presets[] = {PRESET_ROWS};

_Static_assert(ARRAY_LEN(presets) <= 32, "struct policy has a bit for each");

int policy_add_allow(struct policy *p, struct slice host_and_port,
		     struct err *e)
{
	static const uint16_t web[] = {PORT_HTTP, PORT_HTTPS};
	struct selector *s = policy_append_selector(p, &p->allow);
	uint16_t *port = arena_alloc(&p->arena, 1, sizeof(*port));
	struct slice host = slice_trim(host_and_port);
	bool url =
		slice_starts(slice_skip(host, slice_find(host, ':')), S("://"));

	if (!url && host_split_port(host, &host, port, e) < 0)
		return -1;
	if (slice_starts(host, S("[")) && slice_ends(host, S("]")) &&
	    slice_has(host, ':'))
		host = slice_of(host.ptr + 1, host.len - 2);
	if (slice_eq_nocase(host, S("localhost"))) {
		unsigned n = *port != 0 ? *port : EXAMPLE_PORT;

		return err_set(e, ERR_INVALID, "localhost " LOOPBACK_ADVICE, n,
			       n, n);
	}
	if (selector_parse(selector_guess(host), host, &p->arena, s, e) < 0)
		return -1;
	s->ports = *port != 0 ? (struct ports){port, 1}
			      : (struct ports){web, ARRAY_LEN(web)};
	p->intercept = true;
	return policy_finish(p, e);
}

const char *policy_preset_name(size_t index)
{
	return index < ARRAY_LEN(presets) ? presets[index].name : NULL;
}

static int unknown_preset(const char *name, struct err *e)
{
	AUTO(buf_fini) struct buf all = buf_new(sizeof(e->text));
	struct nearest near = nearest_to(slice_str(name));

	for (size_t i = 0; i < ARRAY_LEN(presets); i++) {
		nearest_offer(&near, presets[i].name);
		buf_printf(&all, "%s%s", i > 0 ? ", " : "", presets[i].name);
	}
	if (near.best != NULL)
		return err_set(e, ERR_NOT_FOUND,
			       "unknown preset \"%s\"; did you mean \"%s\"?",
			       name, near.best);
	return err_set(e, ERR_NOT_FOUND,
		       "unknown preset \"%.64s\"; expected one of: %.*s", name,
		       SLICE_FMT(buf_slice(&all)));
}

static int merge_preset(struct policy *p, const char *text, struct err *e)
{
	size_t nallow = p->allow.count, nrules = p->nrules;
	bool default_allow = p->default_allow;

	if (policy_read(p, slice_str(text), e) < 0)
		return -1;
	p->default_allow = default_allow;
	p->intercept = true;
	if (default_allow) /* its hosts are allowed already */
		p->allow.count = nallow;
	/* Lines of a file that the user never saw would only mislead. */
	for (size_t i = nallow; i < p->allow.count; i++)
		p->allow.items[i].line = 0;
	for (size_t i = nrules; i < p->nrules; i++)
		p->rules[i].where.line = 0;
	return policy_finish(p, e);
}

int policy_add_preset(struct policy *p, const char *name, struct err *e)
{
	for (size_t i = 0; i < ARRAY_LEN(presets); i++) {
		if (strcmp(name, presets[i].name) != 0)
			continue;
		if (p->presets & 1U << i)
			return 0;
		p->presets |= 1U << i;
		return merge_preset(p, presets[i].text, e);
	}
	return unknown_preset(name, e);
}
