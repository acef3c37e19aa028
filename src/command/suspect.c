#include "command/suspect.h"

#include <ctype.h>

#include "policy/policy.h"

#define KEY_MAX 128
#define SCHEME_MAX 32
#define RANDOM_MIN 16	/* under a name that hints at a secret */
#define NAMELESS_MIN 32 /* under any other */

/* Of two with the same start, the longer comes first. */
static const struct issuer issuers[] = {
	{S_INIT("sk-ant-"), 20, "anthropic"},
	{S_INIT("sk-proj-"), 20, "openai"},
	{S_INIT("sk-"), 32},
	{S_INIT("sk_live_"), 16, "stripe"},
	{S_INIT("sk_test_"), 16, "stripe"},
	{S_INIT("rk_live_"), 16, "stripe"},
	{S_INIT("whsec_"), 24},
	{S_INIT("ghp_"), 30, "github"},
	{S_INIT("gho_"), 30, "github"},
	{S_INIT("ghs_"), 30, "github"},
	{S_INIT("ghu_"), 30, "github"},
	{S_INIT("github_pat_"), 30, "github"},
	{S_INIT("glpat-"), 20, "gitlab"},
	{S_INIT("xoxb-"), 20, "slack"},
	{S_INIT("xoxp-"), 20, "slack"},
	{S_INIT("xapp-"), 20},
	{S_INIT("AKIA"), 16, "aws"},
	{S_INIT("ASIA"), 16, "aws"},
	{S_INIT("AIza"), 35},
	{S_INIT("npm_"), 36},
	{S_INIT("pypi-"), 50},
	{S_INIT("hf_"), 30},
	{S_INIT("hvs."), 24},
	{S_INIT("https://hooks.slack.com/services/"), 30},
	{S_INIT("https://discord.com/api/webhooks/"), 30},
};

static bool is_made_of(struct slice s, const char *others)
{
	for (size_t i = 0; i < s.len; i++)
		if (!ascii_is_alnum(s.ptr[i]) &&
		    !slice_has(slice_str(others), s.ptr[i]))
			return false;
	return true;
}

static bool has_any(struct slice s, int (*is)(int))
{
	for (size_t i = 0; i < s.len; i++)
		if (is(s.ptr[i]))
			return true;
	return false;
}

static bool is_digits(struct slice s)
{
	return is_made_of(s, ".") && !has_any(s, isalpha);
}

const struct issuer *suspect_token(struct slice text, size_t *len)
{
	for (size_t i = 0; text.len > 0 && i < ARRAY_LEN(issuers); i++) {
		const struct issuer *it = &issuers[i];

		if (text.ptr[0] != it->prefix.ptr[0] ||
		    !slice_starts(text, it->prefix))
			continue;
		struct slice tail = slice_skip(text, it->prefix.len);
		const char *others = slice_has(it->prefix, '/') ? "-_/" : "-_";
		size_t n = 0;

		while (n < tail.len &&
		       is_made_of(slice_of(tail.ptr + n, 1), others))
			n++;
		*len = it->prefix.len + n;
		/* Not sk-xxxx, nor words with hyphens. */
		tail = slice_head(tail, n);
		if (n >= it->min_len &&
		    (has_any(tail, isdigit) ||
		     (has_any(tail, isupper) &&
		      (has_any(tail, islower) || n == it->min_len))))
			return it;
	}
	return NULL;
}

/* $NAME, ${NAME}, $(command), {{ name }} or <name>. */
static bool is_reference(struct slice v)
{
	if (slice_starts(v, S("${")) || slice_starts(v, S("$(")))
		return (slice_ends(v, S("}")) || slice_ends(v, S(")"))) &&
		       !slice_holds(v, S(":-"));
	if (slice_starts(v, S("$")))
		return is_made_of(slice_skip(v, 1), "_") &&
		       !has_any(v, islower);
	return (slice_starts(v, S("{{")) && slice_ends(v, S("}}"))) ||
	       (slice_starts(v, S("<")) && slice_ends(v, S(">")));
}

static bool is_harmless(struct slice v)
{
	return v.len == 0 || is_reference(v) ||
	       slice_starts(v, S(POLICY_PLACEHOLDER));
}

static bool read_login(struct slice authority, struct url_login *out)
{
	size_t end = 0, at = 0;

	for (; end < authority.len && authority.ptr[end] > ' ' &&
	       !slice_has(S("/\"'`"), authority.ptr[end]);
	     end++)
		if (authority.ptr[end] == '@')
			at = end;
	out->password = slice_head(authority, at);
	slice_cut(&out->password, ':');
	out->host = slice_skip(slice_head(authority, end), at + 1);
	out->host = slice_head(out->host, slice_find(out->host, ':'));
	return !is_harmless(out->password);
}

bool suspect_url(struct slice text, struct url_login *out)
{
	while (text.len > 0) {
		struct slice before = slice_cut(&text, ':');
		size_t len = 0;

		if (!slice_starts(text, S("//")) ||
		    !read_login(slice_skip(text, 2), out))
			continue;
		while (len < MIN(before.len, SCHEME_MAX) &&
		       is_made_of(
			       slice_of(before.ptr + before.len - len - 1, 1),
			       "+"))
			len++;
		out->scheme = slice_skip(before, before.len - len);
		return true;
	}
	return false;
}

/* Letters alone, in lower case: servers and people spell names every way. */
static struct slice squeeze(struct slice key, uint8_t room[static KEY_MAX])
{
	size_t len = 0;

	for (size_t i = 0; i < key.len && len < KEY_MAX; i++)
		if (isalpha(key.ptr[i]))
			room[len++] = ascii_lower(key.ptr[i]);
	return slice_of(room, len);
}

/* words is separated by spaces. */
static bool matches(struct slice s, bool (*test)(struct slice, struct slice),
		    const char *words)
{
	for (struct slice rest = slice_str(words); rest.len > 0;)
		if (test(s, slice_cut(&rest, ' ')))
			return true;
	return false;
}

static bool is_path(struct slice v)
{
	/* A key in base64 may start with a slash too. */
	return matches(v, slice_starts, "~/ ./ ../ $HOME/") ||
	       (slice_starts(v, S("/")) &&
		(slice_has(v, '.') || !has_any(v, isupper)));
}

static bool is_random(struct slice v, size_t min_len)
{
	return v.len >= min_len && is_made_of(v, "-_+/=.:~") &&
	       has_any(v, isdigit) && has_any(v, isalpha) &&
	       !slice_holds(v, S("://"));
}

bool suspect_pair(struct slice key, struct slice value, enum suspicion level)
{
	uint8_t room[KEY_MAX];
	struct slice name = squeeze(key, room);
	size_t len = 0;

	if (suspect_token(value, &len) != NULL && len == value.len)
		return true;
	if (level == SUSPECT_SHAPES || value.len < 4 || is_harmless(value) ||
	    matches(value, slice_eq_nocase, "true false null none") ||
	    (matches(name, slice_holds, "public publishable") &&
	     !matches(name, slice_holds, "secret password")))
		return false;
	if (matches(name, slice_ends, "password passwd passphrase"))
		return true;
	if (is_path(value))
		return false;
	if (matches(key, slice_ends, "_PASS _PWD _pass _pwd") ||
	    slice_eq(name, S("pass")))
		return true;
	if (matches(name, slice_ends,
		    "token secret apikey secretkey accesskey privatekey "
		    "authorization extraheader") ||
	    slice_eq(key, S("_auth")))
		return !is_digits(value) || value.len >= RANDOM_MIN;
	if (matches(name, slice_ends,
		    "id ids url uri path file dir name arn host sha hash "
		    "commit version digest checksum fingerprint"))
		return false;
	if (matches(name, slice_holds,
		    "token secret password key auth credential cookie"))
		return is_random(value, RANDOM_MIN);
	return level == SUSPECT_VARIABLES && is_random(value, NAMELESS_MIN) &&
	       has_any(value, isupper) && has_any(value, islower) &&
	       !slice_has(value, ':') && !slice_has(value, '.');
}

const char *suspect_preset(struct slice key, struct slice value,
			   struct slice host)
{
	static const struct {
		const char *preset, *keys, *hosts;
	} presets[] = {
		{"anthropic", "ANTHROPIC_API_KEY", "api.anthropic.com"},
		{"aws", "AWS_SECRET_ACCESS_KEY", ""},
		{"gemini", "GEMINI_API_KEY", ""},
		{"github", "GH_TOKEN GITHUB_TOKEN",
		 "github.com api.github.com"},
		{"gitlab", "GITLAB_TOKEN", "gitlab.com"},
		{"openai", "OPENAI_API_KEY", "api.openai.com"},
		{"slack", "SLACK_BOT_TOKEN SLACK_TOKEN", "slack.com"},
		{"stripe", "STRIPE_API_KEY STRIPE_SECRET_KEY",
		 "api.stripe.com"},
	};
	size_t len = 0;
	const struct issuer *issuer = suspect_token(value, &len);

	for (size_t i = 0; i < ARRAY_LEN(presets); i++)
		if (matches(key, slice_eq_nocase, presets[i].keys) ||
		    matches(host, slice_eq_nocase, presets[i].hosts))
			return presets[i].preset;
	return issuer != NULL && host.len == 0 ? issuer->preset : NULL;
}
