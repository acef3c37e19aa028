#include "store/tables.h"

#include "store/e2b.h"
#include "store/volumes.h"

static const struct schema_step steps[] = {
	{{sandbox_tables_1, operation_tables_1, snapshot_tables_1,
	  replay_tables_1, admin_tables_1, session_tables_1, e2b_tables_1,
	  volume_tables_1}},
};

const struct schema server_schema = {0x41697253 /* "AirS" */, steps,
				     ARRAY_LEN(steps)};
