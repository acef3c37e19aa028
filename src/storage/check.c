/* airlock store check */
#include "base/mem.h"
#include "command/settings_options.h"
#include "storage/blob_s3.h"
#include "storage/commands.h"
#include "store/db.h"

/* Begins with a mark that no tenant's name can begin with. */
#define PROBE_TENANT "-check"

/* Without the user and the query, either of which may hold a password. */
static void put_url(struct buf *out, const char *url)
{
	struct slice rest = slice_str(url);

	buf_put(out, slice_cut(&rest, '/'));
	buf_str(out, "//");
	rest = slice_skip(rest, 1);
	if (slice_has(rest, '@'))
		slice_cut(&rest, '@');
	buf_put(out, slice_cut(&rest, '?'));
}

static int check_database(const struct settings *s, struct err *e)
{
	AUTO(db_freep) struct db *db = NULL;

	return db_open_postgres(s->database, &db, e);
}

static int on_listed(void *found, UNUSED const struct blob_listed *b,
		     UNUSED struct err *e)
{
	*(bool *)found = true;
	return 0;
}

static int check_blobs(const struct settings *s, struct err *e)
{
	AUTO(stores_fini) struct stores stores = {0};
	AUTO(blobs_freep) struct blobs *b = NULL;
	AUTO(buf_fini) struct buf back = buf_new(KIB);
	AUTO(freep) char *name = xasprintf("%08x", arc4random());
	bool is_listed = false;

	settings_prefer_stores(s, &stores);
	if (blobs_open_s3(s->home.fd, &stores, PROBE_TENANT, &b, e) < 0 ||
	    b->ops->put(b, BLOB_CHUNKS, name, slice_str(name), e) < 0 ||
	    b->ops->get(b, BLOB_CHUNKS, name, KIB, &back, e) < 0 ||
	    b->ops->list(b, BLOB_CHUNKS, on_listed, &is_listed, e) < 0 ||
	    b->ops->remove(b, BLOB_CHUNKS, name, e) < 0)
		return -1;
	if (!is_listed || !slice_eq(buf_slice(&back), slice_str(name)))
		return err_set(
			e, ERR_FAILED,
			"S3 did not show an object that it had just taken");
	return 0;
}

static int check(const struct cli_args *args, struct err *e)
{
	AUTO(settings_fini) struct settings s;
	AUTO(buf_fini) struct buf out = buf_new(4 * (size_t)STORES_URL_SIZE);

	settings_init(&s);
	if (settings_from_options(args, &s, e) < 0 ||
	    (s.database != NULL && check_database(&s, e) < 0) ||
	    (s.blobs != NULL && check_blobs(&s, e) < 0))
		return -1;

	const char *const rows[][2] = {{"database", s.database},
				       {"blobs", s.blobs}};
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		buf_printf(&out, "%-10s", rows[i][0]);
		if (rows[i][1] != NULL)
			put_url(&out, rows[i][1]);
		else
			buf_str(&out, s.home.path);
		buf_u8(&out, '\n');
	}
	return cli_print(&out, e);
}

const struct cli_command store_check_command = {
	.name = "store check",
	.summary = "Show where the data is kept, and try to reach it",
	.details =
		"The settings `database` and `blobs` choose PostgreSQL and S3. Give them in\n"
		"$AIRLOCK_HOME/config.yaml, or as AIRLOCK_DATABASE and AIRLOCK_BLOBS.",
	.run = check,
};
