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
	struct err ignored; /* some failures undo it by themselves */

	if (db->ops->begin(db, writes, e) < 0)
		return -1;
	if (work(db, arg, e) == 0 && db_change(db, DB_SQL("COMMIT"), e) >= 0)
		return 0;
	db->ops->run(db, DB_SQL("ROLLBACK"), NULL, NULL, &ignored);
	return -1;
}
