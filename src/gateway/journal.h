/* Audit records on their way to the keeper, in batches. */
#pragma once

#include "audit/record.h"
#include "wire/channel.h"

struct journal;

MUST_CHECK struct journal *journal_new(struct loop *loop,
				       struct channel *keeper);
void journal_free(struct journal *j);

/* Copies r. If it has a time, it lasted until now; if not, it happened now. */
void journal_add(struct journal *j, const struct audit_record *r);
void journal_flush(struct journal *j);

/*
 * Whether the keeper has too much still to write. Nothing new may begin then,
 * or a guest could make records faster than they are kept, and so lose some.
 */
bool journal_is_behind(struct journal *j);
/* For when the channel has drained: whether anything was told to wait. */
bool journal_catch_up(struct journal *j);
