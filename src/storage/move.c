/*
 * airlock store move. Everything is copied first; then one rename makes the
 * state folder use the copies.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "sandbox/folder.h"
#include "sandbox/settings.h"
#include "storage/blob_s3.h"
#include "storage/commands.h"
#include "storage/copy.h"
#include "store/db.h"
#include "wire/vault.h"

#define VAULT_WAIT_MS 10000
#define RETRY_MS 50

struct move {
	struct settings settings;
	struct stores from, to;
	bool moves_database, moves_blobs;
	int server_lock, vault_lock;
	struct db *claim; /* keeps out the servers of other machines */
	struct copied count;
};

static void move_fini(struct move *m)
{
	db_freep(&m->claim);
	closep(&m->server_lock);
	closep(&m->vault_lock);
	stores_fini(&m->from);
	stores_fini(&m->to);
	settings_fini(&m->settings);
}

static bool is_remote(const char *url)
{
	return url[0] != '\0';
}

static int open_lock(const struct home *home, const char *name, struct err *e)
{
	int fd = openat(home->fd, name,
			O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	return fd < 0 ? err_sys(e, "open %s/%s", home->path, name) : fd;
}

static int check_nothing_runs(const struct home *home, struct err *e)
{
	AUTO(closedirp) DIR *live = dir_list(home->fd, "live");

	for (const char *id; (id = dir_next(live)) != NULL;) {
		AUTO(closep) int fd = openat(dirfd(live), id, DIR_OPEN);

		if (fd >= 0 && folder_is_held(&(struct folder){.fd = fd}))
			return err_set(
				e, ERR_UNAVAILABLE,
				"sandbox %s is running; suspend, stop or end every one first, the server's while it serves",
				id);
	}
	return 0;
}

/* A vault leaves by itself, once it has been idle for a moment. */
static int lock_vault(struct move *m, struct err *e)
{
	const struct home *home = &m->settings.home;
	AUTO(closep) int folder = home_subfolder(home->fd, VAULT_FOLDER, e);

	if (folder < 0 ||
	    (m->vault_lock = open_lock(home, VAULT_FOLDER "/lock", e)) < 0)
		return -1;
	for (int ms = 0; flock(m->vault_lock, LOCK_EX | LOCK_NB) < 0;
	     ms += RETRY_MS) {
		if (ms >= VAULT_WAIT_MS)
			return err_set(e, ERR_UNAVAILABLE,
				       "the secrets of %s are in use",
				       home->path);
		usleep(RETRY_MS * 1000);
	}
	return 0;
}

static int keep_others_out(struct move *m, struct err *e)
{
	const struct home *home = &m->settings.home;
	const char *url =
		is_remote(m->to.database) ? m->to.database : m->from.database;

	m->server_lock = open_lock(home, "server.lock", e);
	if (m->server_lock < 0)
		return -1;
	if (fcntl(m->server_lock, F_SETLK, &(struct flock){.l_type = F_WRLCK}) <
	    0)
		return err_set(e, ERR_UNAVAILABLE,
			       "a server is using %s; stop it first",
			       home->path);
	if (check_nothing_runs(home, e) < 0 || lock_vault(m, e) < 0)
		return -1;
	if (!is_remote(url))
		return 0;
	if (db_open_postgres(url, &m->claim, e) < 0)
		return -1;
	return m->claim->ops->claim(m->claim, true, e);
}

static int move_tenant(struct move *m, const char *tenant, struct err *e)
{
	AUTO(blobs_freep) struct blobs *folder = NULL;
	AUTO(blobs_freep) struct blobs *bucket = NULL;
	bool outwards = is_remote(m->to.blobs);
	int home = m->settings.home.fd;
	char name[VAULT_NAME_LEN + 1];

	if (vault_name_parse(slice_str(tenant), "tenant", name, e) < 0)
		return 0; /* what no tenant can be called holds no snapshot */
	if (blobs_open_folder(home, name, &folder, e) < 0 ||
	    blobs_open_s3(home, outwards ? &m->to : &m->from, name, &bucket,
			  e) < 0 ||
	    copy_blobs(outwards ? folder : bucket, outwards ? bucket : folder,
		       &m->count, e) < 0)
		return err_wrap(e, "the snapshots of tenant %s", name);
	return 0;
}

/* Gives a folder to each tenant that may have snapshots in the bucket. */
static int make_tenants_folders(const struct move *m, struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	AUTO(db_freep) struct db *db = NULL;
	const struct home *home = &m->settings.home;
	const char *url = m->from.database;
	struct db_row *r = NULL;

	if (db_open(home->path, is_remote(url) ? url : NULL, true, &db, e) <
		    0 ||
	    db_select(db,
		      DB_SQL("SELECT name FROM tenants"
			     " UNION SELECT tenant FROM snapshots"
			     " UNION SELECT '" VAULT_TENANT_DEFAULT "'"),
		      &a, &r, e) < 0)
		return -1;
	for (; r != NULL; r = r->next) {
		AUTO(blobs_freep) struct blobs *folder = NULL;
		char name[VAULT_NAME_LEN + 1];

		if (vault_name_parse(slice_str(r->at[0].text), "tenant", name,
				     e) < 0 ||
		    blobs_open_folder(home->fd, name, &folder, e) < 0)
			return -1;
	}
	return 0;
}

static int move_blobs(struct move *m, struct err *e)
{
	if (make_tenants_folders(m, e) < 0)
		return -1;

	AUTO(closedirp) DIR *all = dir_list(m->settings.home.fd, "snapshots");
	while (all != NULL) {
		errno = 0;

		const char *tenant = dir_next(all);
		if (tenant == NULL && errno == 0)
			return 0;
		if (tenant == NULL)
			break;
		if (move_tenant(m, tenant, e) < 0)
			return -1;
	}
	return err_sys(e, "list the snapshots");
}

/* So that nothing takes the old files for the current ones. */
static int set_aside(const struct move *m, struct buf *out, struct err *e)
{
	bool database = m->moves_database && is_remote(m->to.database);
	bool blobs = m->moves_blobs && is_remote(m->to.blobs);
	const struct {
		const char *name;
		bool is_left;
	} entries[] = {
		{"server.db", database},     {"server.db-wal", database},
		{"server.db-shm", database}, {"store.db", database},
		{"snapshots", blobs},
	};
	const struct home *home = &m->settings.home;
	AUTO(freep) char *folder = xasprintf("%s/moved-XXXXXX", home->path);

	if (!database && !blobs)
		return 0;
	if (mkdtemp(folder) == NULL)
		return err_sys(e, "make %s", folder);
	for (size_t i = 0; i < ARRAY_LEN(entries); i++) {
		const char *name = entries[i].name;
		AUTO(freep) char *to = xasprintf("%s/%s", folder, name);

		if (entries[i].is_left &&
		    renameat(home->fd, name, AT_FDCWD, to) < 0 &&
		    errno != ENOENT)
			return err_sys(e, "move %s to %s", name, folder);
	}
	buf_printf(out, "The old files are in %s, which you may delete.\n",
		   folder);
	return 0;
}

static int move(UNUSED const struct cli_args *args, struct err *e)
{
	AUTO(move_fini) struct move m = {.server_lock = -1, .vault_lock = -1};
	AUTO(buf_fini) struct buf out = buf_new(2 * (size_t)PATH_MAX);
	const char *home = m.settings.home.path;

	settings_init(&m.settings);
	if (settings_gather(&m.settings, e) < 0 ||
	    stores_read(home, &m.from, e) < 0)
		return -1;
	m.to = m.from;
	settings_prefer_stores(&m.settings, &m.to);
	m.moves_database =
		is_remote(m.from.database) != is_remote(m.to.database);
	m.moves_blobs = is_remote(m.from.blobs) != is_remote(m.to.blobs);
	if (!m.moves_database && !m.moves_blobs)
		return err_set(
			e, ERR_INVALID,
			"nothing is to move into or out of %s; set `database` or `blobs` to a URL, or to local",
			home);

	bool outwards = is_remote(m.to.database);
	if (keep_others_out(&m, e) < 0 ||
	    (m.moves_blobs && move_blobs(&m, e) < 0) ||
	    (m.moves_database &&
	     copy_database(home, outwards ? m.to.database : m.from.database,
			   outwards, &m.count, e) < 0) ||
	    stores_write(home, &m.to, e) < 0)
		return -1;
	buf_printf(&out, "Moved %ju rows, %ju secrets and %ju blobs.\n",
		   m.count.rows, m.count.secrets, m.count.blobs);
	if (set_aside(&m, &out, e) < 0)
		return err_wrap(e, "the data has moved, but");
	return cli_print(&out, e);
}

const struct cli_command store_move_command = {
	.name = "store move",
	.summary = "Move the data to PostgreSQL and S3, or back",
	.details =
		"Set `database`, `blobs` or both to where the data should be: a URL, or local.\n"
		"Suspend or stop the sandboxes, stop the server, and run this. It deletes\n"
		"nothing, and if it is cut off, it can be run again.",
	.run = move,
};
