/* Apart, so that a program which never calls it does not load libpq. */
#include "store/db.h"

int db_open(const char *home, const char *url, bool durable, struct db **out,
	    struct err *e)
{
	return url != NULL ? db_open_postgres(url, out, e)
			   : db_open_sqlite(home, durable, out, e);
}
