#include "store/db.h"

void db_freep(struct db **db)
{
	if (*db != NULL)
		(*db)->ops->free(*db);
	*db = NULL;
}

int db_transact(struct db *db, bool writes,
		int (*work)(struct db *db, void *arg, struct err *e), void *arg,
		struct err *e)
{
	if (db->ops->begin(db, writes, e) < 0)
		return -1;
	return db->ops->end(db, work(db, arg, e) == 0 ? 0 : -1, e);
}

int db_now(struct db *db, int64_t *ms, struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	struct db_row *r = NULL;

	if (db_select(db, &(struct db_statement){db->ops->now_sql}, &a, &r, e) <
	    0)
		return -1;
	*ms = r->at[0].number;
	return 0;
}
