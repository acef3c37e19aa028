/* What --allow and --with add to a policy. */
#include "base/mem.h"
#include "base/nearest.h"
#include "policy/field.h"
#include "policy/model.h"
#include "policy/preset.h"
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
	nearest_offer(&near, PRESET_PACKAGES);
	buf_str(&all, ", " PRESET_PACKAGES);
	if (near.best != NULL)
		return err_set(e, ERR_NOT_FOUND,
			       "unknown preset \"%s\"; did you mean \"%s\"?",
			       name, near.best);
	return err_set(e, ERR_NOT_FOUND,
		       "unknown preset \"%.64s\"; expected one of: %.*s", name,
		       SLICE_FMT(buf_slice(&all)));
}

/* Lines of a file that the user never saw would only mislead. */
static void forget_lines(struct selectors *list, size_t first)
{
	for (size_t i = first; i < list->count; i++)
		list->items[i].line = 0;
}

static int merge(struct policy *p, struct slice text, struct err *e)
{
	size_t nallow = p->allow.count, ndeny = p->deny.count;
	size_t nrules = p->nrules;
	struct push_rule **pushes = &p->pushes;
	bool default_allow = p->default_allow;

	while (*pushes != NULL)
		pushes = &(*pushes)->next;
	if (policy_read(p, text, e) < 0)
		return -1;
	p->default_allow = default_allow;
	p->intercept = true;
	if (default_allow) /* its hosts are allowed already */
		p->allow.count = nallow;
	forget_lines(&p->allow, nallow);
	forget_lines(&p->deny, ndeny);
	for (size_t i = nrules; i < p->nrules; i++)
		p->rules[i].where.line = 0;
	for (struct push_rule *r = *pushes; r != NULL; r = r->next)
		r->where.line = r->api.line = 0;
	return 0;
}

int policy_add_fragment(struct policy *p, struct slice text, struct err *e)
{
	return merge(p, text, e) < 0 ? -1 : policy_finish(p, e);
}

static int mixed_github(struct err *e)
{
	return err_set(
		e, ERR_INVALID,
		"github sends the token for every repository; give it, or github:OWNER/REPO, but not both");
}

/* The plain preset's hosts, with other rules in place of its own. */
static int add_repository(struct policy *p, const char *plain,
			  struct slice terms, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(POLICY_TEXT_MAX);
	size_t nrules = p->nrules;

	if (preset_github(terms, &text, e) < 0 ||
	    (!p->confines_github && merge(p, slice_str(plain), e) < 0))
		return -1;
	p->nrules = nrules;
	p->confines_github = true;
	return policy_add_fragment(p, buf_slice(&text), e);
}

/* NAME:SECRET, for a preset that has one binding. */
static int add_with_secret(struct policy *p, const char *text,
			   struct slice secret, struct err *e)
{
	static const char key[] = "credential_reference_id: ";
	const char *value = strstr(text, key) + strlen(key);

	if (secret.len == 0 || !field_is_word(secret, "_-."))
		return err_set(e, ERR_INVALID,
			       "expected a secret's name after the colon");

	AUTO(freep)
	char *changed = xasprintf("%.*s'%.*s'%s", (int)(value - text), text,
				  SLICE_FMT(secret), strchr(value, '\n'));

	return policy_add_fragment(p, slice_str(changed), e);
}

static int add_known(struct policy *p, size_t index, const char *colon,
		     struct err *e)
{
	const char *name = presets[index].name, *text = presets[index].text;
	struct slice terms = slice_skip(slice_str(colon), 1);
	bool is_github = strcmp(name, "github") == 0;
	bool is_agent =
		strcmp(name, "claude-code") == 0 || strcmp(name, "codex") == 0;
	bool added = p->presets & 1U << index;

	if (is_github && (colon != NULL ? added : p->confines_github))
		return mixed_github(e);
	if (is_github && colon != NULL)
		return add_repository(p, text, terms, e);
	if (colon != NULL && !is_agent)
		return err_set(e, ERR_INVALID, "%s takes no parameter", name);
	if (added)
		return 0;
	p->presets |= 1U << index;
	return colon != NULL ? add_with_secret(p, text, terms, e)
			     : policy_add_fragment(p, slice_str(text), e);
}

int policy_add_preset(struct policy *p, const char *name, struct err *e)
{
	AUTO(freep)
	char *stem = slice_dup(slice_of(name, strcspn(name, ":")));

	for (size_t i = 0; i < ARRAY_LEN(presets); i++)
		if (strcmp(stem, presets[i].name) == 0)
			return add_known(p, i, strchr(name, ':'), e);
	if (strcmp(stem, PRESET_PACKAGES) == 0)
		return err_set(
			e, ERR_INVALID,
			PRESET_PACKAGES
			" takes no parameter, and is only for `airlock run`, since it reads this machine's settings");
	return unknown_preset(stem, e);
}
