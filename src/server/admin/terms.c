#include "server/admin/terms.h"

#include <fcntl.h>

#include "base/fd.h"
#include "image/template.h"
#include "policy/within.h"

#include "server/tasks/webhook.h"
#include "server/values.h"
#include "wire/action.h"

const char *const term_names[TERMS] = {
	[TERM_TEMPLATE] = "template",
	[TERM_POLICY] = "policy",
	[TERM_CEILING] = "ceiling",
	[TERM_ACTION] = "action",
	[TERM_WEBHOOK_URL] = "webhook-url",
	[TERM_DEFAULTS_ONLY] = "defaults-only",
	[TERM_ALL_METRICS] = "all-metrics",
};

/* Only its form: the template may be imported later, or be an alias. */
static int check_template(struct slice name, struct err *e)
{
	bool good = name.len > 0 &&
		    name.len <= TEMPLATE_NAME_MAX + TEMPLATE_TAG_MAX + 1;

	for (size_t i = 0; i < name.len; i++)
		good &= ascii_is_alnum(name.ptr[i]) ||
			slice_has(S("._-:@"), name.ptr[i]);
	return good ? 0
		    : err_set(e, ERR_INVALID,
			      "expected NAME, NAME:TAG or NAME@DIGEST");
}

static int read_names(const struct cli_args *args, enum key_term term,
		      int (*check)(struct slice name, struct err *e),
		      struct arena *a, struct key_terms *out, struct err *e)
{
	struct cli_list given = cli_values(args, term_names[term]);
	AUTO(json_freep) json_t *names = json_array();

	for (size_t i = 0; i < given.count; i++) {
		if (check(slice_str(given.items[i]), e) < 0)
			return err_wrap(e, "--%s", term_names[term]);
		json_array_append_new(names, json_text(given.items[i]));
	}
	if (given.count > 0)
		out->json[term] = json_keep(a, names);
	return 0;
}

static int read_policy(const struct cli_args *args, struct arena *a,
		       const char **out, struct err *e)
{
	AUTO(buf_fini) struct buf json = buf_new(POLICY_TEXT_MAX);
	const char *path = cli_value(args, "policy");

	if (!policy_is_given(args, path))
		return 0;
	if (policy_from_options(args, path, &json, e) < 0)
		return -1;
	*out = arena_str(a, buf_slice(&json));
	return 0;
}

static int read_ceiling(const char *path, struct arena *a, const char **out,
			struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(POLICY_TEXT_MAX);
	AUTO(policy_freep) struct policy *p = NULL;

	if (path == NULL)
		return 0;
	if (file_read(AT_FDCWD, path, &text, e) < 0)
		return -1;
	if (policy_parse(buf_slice(&text), &p, e) < 0)
		return err_wrap(e, "%s", path);
	buf_clear(&text);
	policy_write_json(p, &text);
	*out = arena_str(a, buf_slice(&text));
	return 0;
}

static int read_url(const char *url, struct arena *a, const char **out,
		    struct err *e)
{
	AUTO(json_freep) json_t *text = json_text(url);

	if (url == NULL)
		return 0;
	if (webhook_url_check(url, e) < 0)
		return err_wrap(e, "--webhook-url");
	*out = json_keep(a, text);
	return 0;
}

int terms_from_options(const struct cli_args *args, struct arena *a,
		       struct key_terms *out, struct err *e)
{
	*out = (struct key_terms){0};
	if (cli_values(args, "action").count > ACTIONS_MAX)
		return err_set(e, ERR_LIMIT, "a key has at most %d actions",
			       ACTIONS_MAX);
	if (read_names(args, TERM_TEMPLATE, check_template, a, out, e) < 0 ||
	    read_names(args, TERM_ACTION, action_name_check, a, out, e) < 0 ||
	    read_policy(args, a, &out->json[TERM_POLICY], e) < 0 ||
	    read_ceiling(cli_value(args, "ceiling"), a,
			 &out->json[TERM_CEILING], e) < 0 ||
	    read_url(cli_value(args, "webhook-url"), a,
		     &out->json[TERM_WEBHOOK_URL], e) < 0)
		return -1;
	if (cli_flag(args, "defaults-only"))
		out->json[TERM_DEFAULTS_ONLY] = "true";
	if (cli_flag(args, "all-metrics"))
		out->json[TERM_ALL_METRICS] = "true";
	return 0;
}

int terms_policy_within(const char *policy, const char *ceiling, struct err *e)
{
	AUTO(policy_freep) struct policy *inner = NULL;
	AUTO(policy_freep) struct policy *outer = NULL;

	if (policy == NULL || strcmp(policy, ceiling) == 0)
		return 0;
	if (policy_parse(slice_str(policy), &inner, e) < 0 ||
	    policy_parse(slice_str(ceiling), &outer, e) < 0)
		return -1;
	return policy_within(inner, outer, e);
}

int terms_check(const struct key_terms *t, struct err *e)
{
	const char *ceiling = t->json[TERM_CEILING];

	if (ceiling == NULL)
		return 0;
	if (t->json[TERM_DEFAULTS_ONLY] != NULL)
		return err_set(
			e, ERR_INVALID,
			"a key cannot have both a ceiling and defaults-only");
	if (terms_policy_within(t->json[TERM_POLICY], ceiling, e) < 0)
		return err_wrap(e, "the default policy exceeds the ceiling");
	return 0;
}
