#include <errno.h>
#include <sqlite3.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "storage/gather.h"
#include "store/blob.h"

#define BUSY_MS 10000

static int copy_sqlite(const struct home *home, const char *name, struct err *e)
{
	AUTO(freep) char *from = xasprintf("%s/%s", home->path, name);
	AUTO(freep)
	char *to = xasprintf("%s/" GATHER_STAGE "/%s", home->path, name);
	sqlite3 *db = NULL;
	sqlite3_stmt *q = NULL;
	int result = 0;

	if (access(from, F_OK) < 0 && errno == ENOENT)
		return 0;
	if (sqlite3_open_v2(from, &db, SQLITE_OPEN_READWRITE, NULL) !=
		    SQLITE_OK ||
	    sqlite3_busy_timeout(db, BUSY_MS) != SQLITE_OK ||
	    sqlite3_prepare_v2(db, "VACUUM INTO ?1", -1, &q, NULL) !=
		    SQLITE_OK ||
	    sqlite3_bind_text(q, 1, to, -1, SQLITE_STATIC) != SQLITE_OK ||
	    sqlite3_step(q) != SQLITE_DONE)
		result = err_set(e, ERR_FAILED, "copy %s: %s", from,
				 sqlite3_errmsg(db));
	sqlite3_finalize(q);
	sqlite3_close(db);
	return result;
}

static int link_snapshots(int home, int stage, struct err *e)
{
	AUTO(closedirp) DIR *all = dir_list(home, "snapshots");

	if (all == NULL && errno != ENOENT)
		return err_sys(e, "list the snapshots");
	for (const char *tenant; (tenant = dir_next(all)) != NULL;)
		if (blobs_link_folder(home, stage, tenant, e) < 0)
			return err_wrap(e, "the snapshots of tenant %s",
					tenant);
	return 0;
}

int gather_stage(const struct home *home, struct err *e)
{
	if (dir_remove(home->fd, GATHER_STAGE) < 0)
		return err_sys(e, "remove %s/" GATHER_STAGE, home->path);

	AUTO(closep) int stage = home_subfolder(home->fd, GATHER_STAGE, e);

	/*
	 * Before, for a snapshot that is deleted just after its row is copied;
	 * and after, for one that is saved just before.
	 */
	if (stage < 0 || link_snapshots(home->fd, stage, e) < 0 ||
	    copy_sqlite(home, "server.db", e) < 0 ||
	    link_snapshots(home->fd, stage, e) < 0)
		return -1;
	return copy_sqlite(home, "store.db", e);
}
