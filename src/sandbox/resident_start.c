/* Starting a resident keeper. */
#include "sandbox/resident.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "wire/control.h"

#define LOG_FLAGS (O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC)

/* A keeper inherits no environment, yet has programs to find. */
static int seal_resident(const struct spec *spec, struct err *e)
{
	struct spec copy = *spec;

	copy.resident = true;
	copy.search_path = getenv("PATH");
	return spec_seal(&copy, e);
}

static int launch(const struct spec *spec, const struct folder *folder,
		  struct resident_launch *out, struct err *e)
{
	AUTO(closep) int sealed = seal_resident(spec, e);
	char number[16];
	int ends[2];

	if (sealed < 0 || folder_mark(folder, spec->tenant,
				      !spec->lifeline && !spec->pooled, e) < 0)
		return -1;
	AUTO(closep) int listener = home_listen(folder->fd, FOLDER_CONTROL, e);
	if (listener < 0)
		return -1;
	AUTO(closep) int log = openat(folder->fd, FOLDER_LOG, LOG_FLAGS, 0600);
	if (log < 0)
		return err_sys(e, "make " FOLDER_LOG);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_sys(e, "make a socket pair");
	AUTO(closep) int ours = ends[0];
	AUTO(closep) int theirs = ends[1];

	const int fds[CONTROL_FD_COUNT] = {
		SPAWN_NULL,
		SPAWN_NULL,
		log,
		[CONTROL_FD_SPEC] = sealed,
		[CONTROL_FD_FOLDER] = folder->fd,
		[CONTROL_FD_LISTENER] = listener,
		[CONTROL_FD_FIRST] = theirs,
	};
	snprintf(number, sizeof(number), "%d", CONTROL_FD_SPEC);
	/* The id is there for whoever lists processes. */
	if (spawn((const char *[]){SPEC_KEEPER, number, spec->id, NULL}, fds,
		  ARRAY_LEN(fds), &out->keeper, e) < 0)
		return -1;
	/* If this fails, so does the keeper's own attempt, and it says why. */
	UNUSED int noted = folder_note_start(folder, spec->incarnation, e);
	out->fd = TAKE_FD(ours);
	return 0;
}

int resident_start(int home, const struct spec *spec,
		   struct resident_launch *out, struct err *e)
{
	AUTO(folder_close) struct folder folder = {.fd = -1};

	*out = (struct resident_launch){.fd = -1, .keeper.pidfd = -1};
	if (spec->incarnation > 0)
		resident_sweep(home, spec->id);
	if (folder_create_as(home, spec->id, spec->incarnation, &folder, e) < 0)
		return -1;
	if (folder.fd < 0 || launch(spec, &folder, out, e) == 0)
		return 0;
	folder_retire(home, &folder);
	return -1;
}
