/* Kept apart, so that only its callers need the runtimes. */
#include "sandbox/resident.h"

#include <errno.h>
#include <unistd.h>

#include "base/dir.h"

/* A sandbox takes a moment longer to die than its keeper. */
#define DYING_TRIES 200
#define DYING_PAUSE_US 10000

/* After a failure the next sweep tries again. */
static bool clean_up(const struct folder *dead, int tries)
{
	/* First, since it must go even if the rest cannot. */
	bool removed = dir_remove(dead->fd, FOLDER_CAPTURE) == 0;
	struct err e;

	while (runtime_sweep(dead->fd, &e) < 0) {
		if (e.sys != EBUSY || --tries == 0)
			return false;
		usleep(DYING_PAUSE_US);
	}
	return removed || dir_remove(dead->fd, FOLDER_CAPTURE) == 0;
}

static bool clean_up_now(const struct folder *dead)
{
	return clean_up(dead, 1);
}

static bool clean_up_patiently(const struct folder *dead)
{
	return clean_up(dead, DYING_TRIES);
}

void resident_sweep(int home, const char *id)
{
	if (id != NULL)
		folder_sweep_one(home, id, clean_up_patiently);
	else
		folder_sweep(home, clean_up_now);
}
