#include "command/databases.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "policy/preset.h"

#define FOLDER "databases"
#define FIRST_LINE "airlock database 1"

bool database_name_is_valid(const char *name)
{
	size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");

	return name[len] == '\0' && name[0] >= 'a' &&
	       len <= DATABASE_NAME_LEN && name[len - 1] != '-';
}

bool database_exists(const struct home *home, const char *name)
{
	AUTO(freep) char *path = xasprintf(FOLDER "/%s", name);

	return database_name_is_valid(name) &&
	       faccessat(home->fd, path, F_OK, 0) == 0;
}

int database_save(const struct home *home, const char *name,
		  const struct database *db, struct err *e)
{
	AUTO(closep) int dir = home_subfolder(home->fd, FOLDER, e);
	AUTO(freep) char *draft = xasprintf(".%s.%d", name, (int)getpid());
	AUTO(buf_fini) struct buf text = buf_new(DATABASE_URL_MAX);

	buf_str(&text, FIRST_LINE "\n");
	database_url_write(&text, db);
	buf_u8(&text, '\n');
	REQUIRE(!text.bad);
	if (dir < 0 || file_write(dir, draft, buf_slice(&text), 0600, e) < 0)
		return -1;
	if (renameat(dir, draft, dir, name) < 0)
		return err_sys(e, "write %s/" FOLDER "/%s", home->path, name);
	return 0;
}

int database_remove(const struct home *home, const char *name, struct err *e)
{
	AUTO(freep) char *path = xasprintf(FOLDER "/%s", name);

	if (unlinkat(home->fd, path, 0) == 0)
		return 0;
	if (errno == ENOENT)
		return err_set(e, ERR_NOT_FOUND, "no database is called %s",
			       name);
	return err_sys(e, "remove %s/%s", home->path, path);
}

/* Returns 1 if there is such a database, and else leaves *e alone. */
static int load(const struct home *home, const char *name, struct database *db,
		struct err *e)
{
	AUTO(freep) char *path = xasprintf(FOLDER "/%s", name);
	AUTO(buf_fini) struct buf text = buf_new(DATABASE_URL_MAX);
	AUTO(buf_fini) struct buf unused = buf_new_wiped(DATABASE_URL_MAX);

	if (!database_exists(home, name))
		return 0;
	if (file_read(home->fd, path, &text, e) < 0)
		return -1;

	struct slice url = buf_slice(&text);

	if (!slice_eq(slice_cut(&url, '\n'), S(FIRST_LINE)))
		return err_set(
			e, ERR_INVALID,
			"%s/%s is damaged, or from a newer airlock; run `airlock postgres add %s` again",
			home->path, path, name);
	if (database_url_parse(slice_trim(url), db, &unused, e) < 0)
		return err_wrap(e, "%s/%s", home->path, path);
	return 1;
}

static void put_member(struct buf *out, const char *key, const char *value)
{
	buf_printf(out, "\"%s\": ", key);
	text_json(out, slice_str(value));
	buf_str(out, ", ");
}

int database_add_rule(struct policy *p, const char *name,
		      const struct database *db, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(DATABASE_URL_MAX);

	buf_str(&text, "{\"egress\": {\"default_action\": \"deny\", "
		       "\"allow\": [{");
	put_member(&text, "domain", db->host);
	buf_printf(&text,
		   "\"ports\": [%u]}]}, \"tls_interception\": \"on\", "
		   "\"network_credential_rules\": [{",
		   db->port);
	put_member(&text, "rule_id", name);
	buf_str(&text, "\"destination\": {");
	put_member(&text, "exact_host", db->host);
	buf_printf(&text, "\"port\": %u}, \"postgres\": {", db->port);
	put_member(&text, "credential_reference_id", name);
	put_member(&text, "user", db->terms.user);
	put_member(&text, "database", db->terms.database);
	put_member(&text, "tls", postgres_tls_names[db->terms.tls]);
	buf_str(&text, "\"url_env\": \"");
	for (const char *c = name; *c != '\0'; c++)
		buf_u8(&text, (uint8_t)(*c == '-' ? '_' : toupper(*c)));
	buf_str(&text, "_DATABASE_URL\"}}]}");
	REQUIRE(!text.bad);
	return policy_add_fragment(p, buf_slice(&text), e);
}

int databases_extend_policy(struct policy *p, const char *name, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	struct database db;
	struct err ignored;

	if (e->code != ERR_NOT_FOUND || home_open(&home, &ignored) < 0 ||
	    load(&home, name, &db, e) <= 0)
		return -1;
	return database_add_rule(p, name, &db, e);
}

int database_add_settings(struct settings *s, const struct database *db,
			  struct err *e)
{
	bool is_v6 = strchr(db->address, ':') != NULL;
	AUTO(freep) char *to = xasprintf("%s:%u", db->host, db->port);
	AUTO(freep)
	char *route = xasprintf("%s:%s%s%s:%u", to, is_v6 ? "[" : "",
				db->address, is_v6 ? "]" : "", db->port);

	if (db->address[0] != '\0' &&
	    settings_flag(s, "connect-to", route, e) < 0)
		return -1;
	if (db->terms.tls != POSTGRES_TLS_VERIFY)
		return settings_flag(s, "waive-tls", to, e);
	return 0;
}

int databases_extend_settings(const struct cli_args *args, struct settings *s,
			      struct err *e)
{
	struct cli_list names = cli_values(args, "with");

	for (size_t i = 0; i < names.count; i++) {
		struct database db;
		int found = load(&s->home, names.items[i], &db, e);

		if (found < 0 ||
		    (found > 0 && database_add_settings(s, &db, e) < 0))
			return err_wrap(e, "--with");
	}
	return 0;
}
