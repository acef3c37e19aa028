#include "sandbox/furnish.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/text.h"
#include "wire/guest.h"

#define SCRIPT_MAX (64 * KIB)
#define GIT_SETTINGS_MAX 1000

/* The last value that the spec gives a variable, or NULL. */
static const char *value_of(const struct spec *s, const char *name)
{
	size_t len = strlen(name);

	for (size_t i = s->env.n; i > 0; i--) {
		const char *pair = s->env.items[i - 1];

		if (strncmp(pair, name, len) == 0 && pair[len] == '=')
			return pair + len + 1;
	}
	return NULL;
}

static void add_text(struct spec *s, struct strings *list, char *taken)
{
	strings_add(list, &s->arena, slice_str(taken));
	free(taken);
}

void furnish_env(struct spec *s, const char *name, struct slice value)
{
	if (value_of(s, name) == NULL)
		add_text(s, &s->env,
			 xasprintf("%s=%.*s", name, SLICE_FMT(value)));
}

int furnish_git(struct spec *s, const char *key, const char *value,
		struct err *e)
{
	struct slice count = slice_str(value_of(s, "GIT_CONFIG_COUNT"));
	uint64_t n = 0;

	if (count.len > 0 && !slice_to_u64(count, GIT_SETTINGS_MAX, &n))
		return err_set(e, ERR_INVALID,
			       "GIT_CONFIG_COUNT is not a number up to %d",
			       GIT_SETTINGS_MAX);
	add_text(s, &s->env,
		 xasprintf("GIT_CONFIG_KEY_%" PRIu64 "=%s", n, key));
	add_text(s, &s->env,
		 xasprintf("GIT_CONFIG_VALUE_%" PRIu64 "=%s", n, value));
	add_text(s, &s->env, xasprintf("GIT_CONFIG_COUNT=%" PRIu64, n + 1));
	return 0;
}

void furnish_file(struct spec *s, const char *path, struct slice release,
		  struct slice content)
{
	add_text(s, &s->files,
		 xasprintf("%s\n%.*s\n%.*s", path, SLICE_FMT(release),
			   SLICE_FMT(content)));
}

void furnish_command(struct spec *s, const char *name, const struct install *in)
{
	AUTO(buf_fini) struct buf script = buf_new(SCRIPT_MAX);
	AUTO(freep) char *path = xasprintf(GUEST_TOOLS "/%s", name);

	buf_str(&script, "#!/bin/sh\n");
	if (in->path != NULL) {
		buf_str(&script, "export PATH=");
		text_shell(&script, slice_str(in->path));
		buf_str(&script, ":\"$PATH\"\n");
	}
	if (in->python_base != NULL) {
		buf_str(&script, "export PYTHONUSERBASE=");
		text_shell(&script, slice_str(in->python_base));
		buf_str(&script, "\n");
	}
	buf_str(&script, "exec ");
	text_shell(&script, slice_str(in->entry));
	buf_str(&script, " \"$@\"\n");
	REQUIRE(!script.bad); /* three paths, at four bytes for one */
	furnish_file(s, path, S(""), buf_slice(&script));
}
