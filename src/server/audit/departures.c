#include "server/audit/departures.h"

#include <pthread.h>
#include <stdio.h>

#include "server/admin/ceiling.h"

#define KEPT 4096

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct departure ring[KEPT];
static uint64_t noted;

void departures_note(const struct sandbox_row *row)
{
	struct departure d = {0};

	snprintf(d.id, sizeof(d.id), "%s", row->id);
	snprintf(d.tenant, sizeof(d.tenant), "%s", row->tenant);
	if (row->key_id != NULL && !row->repoliced)
		snprintf(d.maker, sizeof(d.maker), "%s", row->key_id);
	pthread_mutex_lock(&lock);
	ring[noted++ % KEPT] = d;
	pthread_mutex_unlock(&lock);
}

uint64_t departures_end(void)
{
	pthread_mutex_lock(&lock);
	uint64_t end = noted;
	pthread_mutex_unlock(&lock);
	return end;
}

bool departures_next(uint64_t *place, struct departure *out)
{
	pthread_mutex_lock(&lock);
	*place = MAX(*place, noted - MIN(noted, KEPT));
	bool found = *place < noted;
	if (found)
		*out = ring[(*place)++ % KEPT];
	pthread_mutex_unlock(&lock);
	return found;
}

bool departure_is_for(const struct departure *d, const struct principal *p)
{
	if (strcmp(d->tenant, p->tenant) != 0)
		return false;
	return !principal_has_ceiling(p) ||
	       (p->key_id != NULL && strcmp(d->maker, p->key_id) == 0);
}
