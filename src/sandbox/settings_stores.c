/* The settings `database` and `blobs`, and the state folder's record of them.
 */
#include <fcntl.h>
#include <unistd.h>

#include "base/stores.h"
#include "sandbox/setting.h"

/* Where a parser could cut a password in two, its errors could show a half. */
static int check_url(struct slice url, struct err *e)
{
	struct slice rest = slice_skip(url, slice_find(url, '/') + 2);
	struct slice user = slice_cut(&rest, '@');

	for (size_t i = 0; i < url.len; i++)
		if (url.ptr[i] <= ' ' || url.ptr[i] > '~')
			return err_set(
				e, ERR_INVALID,
				"the URL has a space or a special character; write it as %%XX");
	if (url.len >= STORES_URL_SIZE)
		return err_set(e, ERR_LIMIT, "the URL is too long");
	if (slice_has(url, '@') &&
	    (slice_has(rest, '@') || slice_has(user, '/') ||
	     slice_has(user, '?')))
		return err_set(
			e, ERR_INVALID,
			"in a user's name or a password, write @ as %%40, / as %%2F and ? as %%3F");
	return 0;
}

static int keep_url(struct settings *s, struct slice value, bool has_scheme,
		    const char *example, const char **out, struct err *e)
{
	if (!has_scheme && !slice_eq(value, S(STORES_LOCAL)))
		return err_set(e, ERR_INVALID,
			       "give " STORES_LOCAL ", or a URL such as %s",
			       example);
	if (check_url(value, e) < 0)
		return -1;
	*out = arena_str(&s->arena, value);
	return 0;
}

int setting_parse_database(struct settings *s, UNUSED const struct setting *row,
			   struct slice value, struct err *e)
{
	return keep_url(s, value,
			slice_starts(value, S("postgres://")) ||
				slice_starts(value, S("postgresql://")),
			"postgres://USER:PASSWORD@HOST/DATABASE", &s->database,
			e);
}

int setting_parse_blobs(struct settings *s, UNUSED const struct setting *row,
			struct slice value, struct err *e)
{
	return keep_url(s, value, slice_starts(value, S("s3://")),
			"s3://KEY:SECRET@BUCKET?region=REGION", &s->blobs, e);
}

static void prefer(char url[static STORES_URL_SIZE], const char *setting)
{
	if (setting != NULL && strcmp(setting, STORES_LOCAL) == 0)
		url[0] = '\0';
	else if (setting != NULL)
		memcpy(url, setting, strlen(setting) + 1);
}

void settings_prefer_stores(const struct settings *s, struct stores *stores)
{
	prefer(stores->database, s->database);
	prefer(stores->blobs, s->blobs);
}

static bool has(const struct settings *s, const char *entry)
{
	return faccessat(s->home.fd, entry, F_OK, 0) == 0;
}

/* Another URL is taken for a new address or password of the same store. */
static int check_change(const struct settings *s, const char *key,
			const char *from, const char *to, bool has_own,
			struct err *e)
{
	if (from[0] == '\0' ? to[0] == '\0' || !has_own : to[0] != '\0')
		return 0;
	return err_set(
		e, ERR_INVALID,
		"the setting %s is %s, but that data of %s is still %s; take the setting back, or move the data with: airlock store move",
		key, to[0] != '\0' ? "a URL" : "local", s->home.path,
		to[0] != '\0' ? "local" : "at a URL");
}

static const char *url_or_null(struct settings *s, const char *url)
{
	return url[0] != '\0' ? arena_str(&s->arena, slice_str(url)) : NULL;
}

int settings_settle_stores(struct settings *s, struct err *e)
{
	AUTO(stores_fini) struct stores from = {0};
	AUTO(stores_fini) struct stores to = {0};

	if (stores_read(s->home.path, &from, e) < 0)
		return -1;
	to = from;
	settings_prefer_stores(s, &to);
	if ((strcmp(from.database, to.database) != 0 ||
	     strcmp(from.blobs, to.blobs) != 0) &&
	    (check_change(s, "database", from.database, to.database,
			  has(s, "store.db") || has(s, "server.db"), e) < 0 ||
	     check_change(s, "blobs", from.blobs, to.blobs, has(s, "snapshots"),
			  e) < 0 ||
	     stores_write(s->home.path, &to, e) < 0))
		return -1;
	s->database = url_or_null(s, to.database);
	s->blobs = url_or_null(s, to.blobs);
	return 0;
}
