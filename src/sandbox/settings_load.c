/* Gathers the settings from flags, variables and config.yaml, in that order. */
#include <ctype.h>
#include <unistd.h>

#include "base/doc.h"
#include "base/fd.h"
#include "base/mem.h"
#include "sandbox/setting.h"

#define CONFIG_FILE "config.yaml"
#define VARIABLE_PREFIX "AIRLOCK_"

/* A relative path starts from `folder`, or if that is NULL, from here. */
static int apply_path(struct settings *s, const struct setting *row,
		      struct slice path, const char *folder, struct err *e)
{
	AUTO(freep) char *here = NULL;
	AUTO(freep) char *whole = NULL;
	const char *user_home = getenv("HOME");

	if (path.len == 0 || slice_starts(path, S("/")))
		return setting_apply(s, row, path, e);
	if (slice_starts(path, S("~/")) &&
	    slice_starts(slice_str(user_home), S("/"))) {
		folder = user_home;
		path = slice_skip(path, 2);
	} else if (folder == NULL) {
		here = getcwd(NULL, 0);
		folder = here;
	}
	if (folder == NULL)
		return err_sys(e, "find the working folder");
	whole = xasprintf("%s/%.*s", folder, SLICE_FMT(path));
	return setting_apply(s, row, slice_str(whole), e);
}

static int apply_one(struct settings *s, const struct setting *row,
		     struct slice value, const char *folder, struct err *e)
{
	if (row->is_path)
		return apply_path(s, row, value, folder, e);
	return setting_apply(s, row, slice_trim(value), e);
}

/* A value, or for a list, values with commas between them. */
static int apply_text(struct settings *s, const struct setting *row,
		      const char *text, const char *folder, struct err *e)
{
	struct slice rest = slice_str(text);

	if (!row->is_list || !slice_has(rest, ','))
		return apply_one(s, row, rest, folder, e);
	while (rest.len > 0) {
		struct slice item = slice_trim(slice_cut(&rest, ','));

		if (item.len > 0 && apply_one(s, row, item, folder, e) < 0)
			return -1;
	}
	return 0;
}

/* One path of several is given whole wherever the source has real lists. */
static int apply_item(struct settings *s, const struct setting *row,
		      const char *text, const char *folder, struct err *e)
{
	if (row->is_path)
		return apply_one(s, row, slice_str(text), folder, e);
	return apply_text(s, row, text, folder, e);
}

static bool is_set(const struct settings *s, const struct setting *row)
{
	for (size_t i = 0; i < s->given.n; i += 2)
		if (strcmp(s->given.items[i], row->key) == 0)
			return true;
	return false;
}

bool settings_has_flag(const char *flag)
{
	return setting_find(slice_str(flag)) != NULL;
}

int settings_flag(struct settings *s, const char *flag, const char *value,
		  struct err *e)
{
	const struct setting *row = setting_find(slice_str(flag));

	REQUIRE(row != NULL);
	if (apply_item(s, row, value, NULL, e) < 0)
		return err_wrap(e, "--%s", flag);
	return 0;
}

static int load_variable(struct settings *s, const struct setting *row,
			 struct err *e)
{
	AUTO(freep) char *name = xasprintf(VARIABLE_PREFIX "%s", row->key);

	for (char *c = name; *c != '\0'; c++)
		*c = (char)toupper((unsigned char)*c);
	const char *value = getenv(name);
	if (value != NULL && value[0] != '\0' &&
	    apply_text(s, row, value, NULL, e) < 0)
		return err_wrap(e, "%s", name);
	return 0;
}

static int load_value(struct settings *s, const struct setting *row,
		      const struct doc *value, struct err *e)
{
	const char *text = NULL;

	if (doc_string(value, &text, e) < 0)
		return -1;
	if (apply_item(s, row, text, s->home.path, e) < 0)
		return doc_wrap(value, e);
	return 0;
}

static int load_key(struct settings *s, const struct setting *row,
		    const struct doc *value, struct err *e)
{
	if (!row->is_list || value->kind != DOC_LIST)
		return load_value(s, row, value, e);
	for (const struct doc *n = doc_first(value); n != NULL; n = n->next)
		if (load_value(s, row, n, e) < 0)
			return -1;
	return 0;
}

static int load_document(struct settings *s, struct slice text, struct err *e)
{
	AUTO(arena_fini) struct arena arena = {0};
	const char *keys[SETTINGS_MAX] = {0};
	const struct doc *top = NULL;

	for (size_t i = 0; setting_table[i].key != NULL; i++)
		keys[i] = setting_table[i].key;
	if (doc_parse(text, &arena, &top, e) < 0)
		return -1;
	if (top->kind != DOC_NULL && doc_map(top, keys, e) < 0)
		return -1;
	for (const struct setting *row = setting_table; row->key; row++) {
		const struct doc *value = doc_get(top, row->key);

		if (value != NULL && !is_set(s, row) &&
		    load_key(s, row, value, e) < 0)
			return -1;
	}
	return 0;
}

static int load_file(struct settings *s, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(DOC_TEXT_MAX);

	if (file_read(s->home.fd, CONFIG_FILE, &text, e) < 0)
		return e->code == ERR_NOT_FOUND
			       ? 0
			       : err_wrap(e, "state folder %s", s->home.path);
	if (load_document(s, buf_slice(&text), e) < 0)
		return err_wrap(e, "%s/" CONFIG_FILE, s->home.path);
	return 0;
}

int settings_gather(struct settings *s, struct err *e)
{
	if (home_open(&s->home, e) < 0)
		return -1;
	for (const struct setting *row = setting_table; row->key; row++)
		if (!is_set(s, row) && load_variable(s, row, e) < 0)
			return -1;
	return load_file(s, e);
}

int settings_load(struct settings *s, struct err *e)
{
	return settings_gather(s, e) < 0 ? -1 : settings_settle_stores(s, e);
}
