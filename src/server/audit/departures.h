/*
 * The sandboxes that this server has lately deleted. Their logs outlast their
 * rows, and a feed that never saw the row needs to know whose they were.
 * For any thread.
 */
#pragma once

#include "server/admin/key.h"
#include "server/call.h"
#include "store/sandboxes.h"
#include "wire/vault.h"

struct departure {
	char id[ID_SIZE];
	char tenant[VAULT_NAME_LEN + 1];
	/* The key that made it and alone chose its policy; or empty. */
	char maker[KEY_ID_SIZE];
};

/* Before the deletion of its row is committed. */
void departures_note(const struct sandbox_row *row);

/* A place that is after all that have been noted. */
uint64_t departures_end(void);

/* Takes the one at *place, or the oldest that is kept. False at the end. */
bool departures_next(uint64_t *place, struct departure *out);

/* False also where only the row could tell: under a ceiling, for another's. */
bool departure_is_for(const struct departure *d, const struct principal *p);
