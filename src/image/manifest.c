#include "image/manifest.h"

#include "base/text.h"

#define HEADING "airlock template 1"

int manifest_add_layer(struct manifest *m, const char *digest, struct err *e)
{
	if (!digest_is_valid(digest))
		return err_set(e, ERR_INVALID, "\"%s\" is no SHA-256 digest",
			       digest);
	if (m->layer_count == MANIFEST_LAYERS_MAX)
		return err_set(e, ERR_LIMIT, "more than %d layers",
			       MANIFEST_LAYERS_MAX);
	m->layers[m->layer_count++] = digest;
	return 0;
}

int manifest_set_env(struct manifest *m, const char *pair, struct err *e)
{
	size_t len = strcspn(pair, "="), at = 0;

	if (len == 0 || pair[len] == '\0')
		return err_set(e, ERR_INVALID,
			       "the variable \"%s\" is not NAME=VALUE", pair);
	while (m->env[at] != NULL && strncmp(m->env[at], pair, len + 1) != 0)
		at++;
	if (at == MANIFEST_ENV_MAX)
		return err_set(e, ERR_LIMIT, "more than %d variables",
			       MANIFEST_ENV_MAX);
	m->env[at] = pair;
	return 0;
}

static void write_line(struct buf *out, const char *key, const char *value)
{
	if (value == NULL || value[0] == '\0')
		return;
	buf_printf(out, "%s ", key);
	for (const uint8_t *c = (const uint8_t *)value; *c != '\0'; c++)
		if (*c < ' ' || *c > '~' || *c == '%')
			buf_printf(out, "%%%02x", *c);
		else
			buf_u8(out, *c);
	buf_u8(out, '\n');
}

static void write_number(struct buf *out, const char *key, uint32_t n)
{
	if (n > 0)
		buf_printf(out, "%s %u\n", key, n);
}

int manifest_write(const struct manifest *m, struct buf *out, struct err *e)
{
	buf_str(out, HEADING "\n");
	for (size_t i = 0; i < m->layer_count; i++)
		write_line(out, "layer", m->layers[i]);
	for (size_t i = 0; m->env[i] != NULL; i++)
		write_line(out, "env", m->env[i]);
	write_line(out, "workdir", m->workdir);
	write_line(out, "user", m->user);
	write_line(out, "start", m->service.start);
	write_line(out, "ready", m->service.ready);
	write_number(out, "cpus", m->service.cpus);
	write_number(out, "memory_mib", m->service.memory_mib);
	write_line(out, "kind", m->step ? "step" : NULL);
	if (out->bad || buf_len(out) > MANIFEST_TEXT_MAX)
		return err_set(e, ERR_LIMIT,
			       "the template's variables are too long");
	return 0;
}

static int parse_number(struct slice text, uint32_t *out, struct err *e)
{
	uint64_t n = 0;

	if (!slice_to_u64(text, UINT32_MAX, &n))
		return err_set(e, ERR_INVALID, "a line has no valid number");
	*out = (uint32_t)n;
	return 0;
}

static int parse_line(struct slice line, struct arena *arena,
		      struct manifest *m, struct err *e)
{
	AUTO(buf_fini) struct buf plain = buf_new(MANIFEST_TEXT_MAX);
	struct slice key = slice_cut(&line, ' ');

	text_unpercent(&plain, line);
	if (plain.bad || line.len == 0 || slice_has(buf_slice(&plain), '\0'))
		return err_set(e, ERR_INVALID, "a line has no valid value");

	const char *value = arena_str(arena, buf_slice(&plain));
	if (slice_eq(key, S("layer")))
		return manifest_add_layer(m, value, e);
	if (slice_eq(key, S("env")))
		return manifest_set_env(m, value, e);
	if (slice_eq(key, S("cpus")))
		return parse_number(line, &m->service.cpus, e);
	if (slice_eq(key, S("memory_mib")))
		return parse_number(line, &m->service.memory_mib, e);
	if (slice_eq(key, S("workdir")))
		m->workdir = value;
	else if (slice_eq(key, S("user")))
		m->user = value;
	else if (slice_eq(key, S("start")))
		m->service.start = value;
	else if (slice_eq(key, S("ready")))
		m->service.ready = value;
	else if (slice_eq(key, S("kind")) && strcmp(value, "step") == 0)
		m->step = true;
	else
		return err_set(e, ERR_INVALID, "unknown line \"%.*s\"",
			       SLICE_FMT(key));
	return 0;
}

int manifest_parse(struct slice text, struct arena *arena, struct manifest *out,
		   struct err *e)
{
	*out = (struct manifest){0};
	if (!slice_eq(slice_cut(&text, '\n'), S(HEADING)))
		return err_set(
			e, ERR_INVALID,
			"its manifest is damaged, or is from a later version of airlock");
	while (text.len > 0)
		if (parse_line(slice_cut(&text, '\n'), arena, out, e) < 0)
			return err_wrap(e, "its manifest");
	return 0;
}
