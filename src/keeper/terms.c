#include "keeper/terms.h"

#include "base/mem.h"
#include "policy/widen.h"

static bool is(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static bool has_pair(const struct strings *pairs, const char *key,
		     const char *value)
{
	for (size_t i = 0; i < pairs->n; i += 2)
		if (is(pairs->items[i], key) && is(pairs->items[i + 1], value))
			return true;
	return false;
}

/* As after `airlock allow`. */
static bool is_allowed_by_now(const struct context *ctx, const char *host)
{
	AUTO(policy_freep) struct policy *p = NULL;
	struct err ignored;

	return policy_parse(buf_slice(&ctx->policy_json), &p, &ignored) == 0 &&
	       policy_widen(p, slice_str(host), &ignored) == 0;
}

static bool shares_term(const struct context *ctx, const struct spec *asked,
			const char *option, const char *value)
{
	if (is(option, "policy"))
		return slice_eq(asked->policy, ctx->spec->policy) ||
		       slice_eq(asked->policy, buf_slice(&ctx->policy_json));
	return has_pair(&ctx->spec->terms, option, value) ||
	       (is(option, "allow") && is_allowed_by_now(ctx, value));
}

static bool is_its_template(const struct context *ctx, const char *name)
{
	AUTO(template_freep) struct template *t = NULL;
	struct err ignored;

	return template_open(&ctx->spec->settings.home, NULL, name, &t,
			     &ignored) == 0 &&
	       is(t != NULL ? t->digest : "", ctx->digest);
}

static bool shares_setting(const struct context *ctx, const char *runtime,
			   const char *key, const char *value)
{
	if (is(key, "user") || is(key, "timeout"))
		return true; /* each command has its own */
	if (is(key, "runtime"))
		return is(value, "auto") || is(value, runtime);
	return has_pair(&ctx->spec->settings.given, key, value) ||
	       (is(key, "template") && is_its_template(ctx, value));
}

static bool has_mount(const struct spec *s, const struct runtime_mount *m)
{
	for (size_t i = 0; i < s->nmounts; i++)
		if (is(s->mounts[i].source, m->source) &&
		    is(s->mounts[i].target, m->target) &&
		    s->mounts[i].writable == m->writable)
			return true;
	return false;
}

static bool has_port(const struct spec *s, struct spec_port port)
{
	for (size_t i = 0; i < s->nports; i++)
		if (s->ports[i].host == port.host &&
		    s->ports[i].guest == port.guest)
			return true;
	return false;
}

static struct reader secrets_of(const struct spec *s)
{
	return rd_new(s->lent != NULL ? secret_expose(s->lent) : S(""));
}

/* Whoever asks is the operator, so the time that this takes tells nothing. */
static bool has_secret(const struct spec *s, struct slice name,
		       struct slice value)
{
	for (struct reader r = secrets_of(s); rd_more(&r); rd_str32(&r))
		if (slice_eq(rd_str8(&r), name))
			return slice_eq(rd_str32(&r), value);
	return false;
}

/* The first option, or key of a setting, that differs; or NULL. */
static const char *find_difference(const struct context *ctx,
				   const char *runtime,
				   const struct spec *asked)
{
	const struct strings *terms = &asked->terms;
	const struct strings *given = &asked->settings.given;

	for (size_t i = 0; i < given->n; i += 2)
		if (!shares_setting(ctx, runtime, given->items[i],
				    given->items[i + 1]))
			return given->items[i];
	for (size_t i = 0; i < terms->n; i += 2)
		if (!shares_term(ctx, asked, terms->items[i],
				 terms->items[i + 1]))
			return terms->items[i];
	for (size_t i = 0; i < asked->nmounts; i++)
		if (!has_mount(ctx->spec, &asked->mounts[i]))
			return "mount";
	for (size_t i = 0; i < asked->nports; i++)
		if (!has_port(ctx->spec, asked->ports[i]))
			return "publish";
	for (struct reader r = secrets_of(asked); rd_more(&r);) {
		struct slice name = rd_str8(&r);

		if (!has_secret(ctx->spec, name, rd_str32(&r)))
			return "secret";
	}
	return NULL;
}

int terms_check(const struct context *ctx, const char *runtime,
		const struct spec *asked, struct err *e)
{
	const char *key = find_difference(ctx, runtime, asked);
	const char *name = ctx->spec->kept;

	if (key == NULL)
		return 0;

	AUTO(freep) char *option = xstrdup(key);
	for (char *c = option; (c = strchr(c, '_')) != NULL;)
		*c = '-';
	if (is(option, "allow"))
		return err_set(
			e, ERR_DENIED,
			"sandbox %s is running without this --allow; add the host with: airlock allow %s HOST",
			name, name);
	return err_set(
		e, ERR_DENIED,
		"sandbox %s is running without this --%s; leave it out to join the sandbox as it is, or end its commands first",
		name, option);
}
