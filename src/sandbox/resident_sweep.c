/* Kept apart, so that only its callers need the runtimes. */
#include "sandbox/resident.h"

#include "base/dir.h"

static bool clean_up_after(const struct folder *dead)
{
	struct err ignored; /* the next sweep tries again */

	/* First, since it must go even if the rest cannot. */
	bool removed = dir_remove(dead->fd, FOLDER_CAPTURE) == 0;

	return runtime_sweep(dead->fd, &ignored) == 0 && removed;
}

void resident_sweep(int home, const char *id)
{
	if (id != NULL)
		folder_sweep_one(home, id, clean_up_after);
	else
		folder_sweep(home, clean_up_after);
}
