#include "builder/unpack.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "builder/unpacker.h"

int unpack_start(struct unpack *u, int fd, struct allowance *allowance,
		 struct err *e)
{
	const char *const argv[] = {"airlock-builder", UNPACKER_ARGUMENT, NULL};
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_sys(e, "make a pipe");

	AUTO(closep) int theirs = ends[1];
	const int fds[] = {fd, theirs, SPAWN_NULL};

	u->allowance = allowance;
	u->unpacker.pidfd = -1;
	u->from = fdopen(ends[0], "r");
	REQUIRE(u->from != NULL);
	return spawn(argv, fds, ARRAY_LEN(fds), &u->unpacker, e);
}

void unpack_fini(struct unpack *u)
{
	if (u->from == NULL)
		return;
	child_kill(&u->unpacker);
	child_reap(&u->unpacker);
	fclose(TAKE(u->from));
}

static int broken(struct unpack *u, struct err *e)
{
	if (!feof(u->from))
		return err_set(e, ERR_INVALID, "the unpacker made no sense");
	child_kill(&u->unpacker);
	return err_set(e, ERR_FAILED, "the unpacker ended with status %d",
		       child_reap(&u->unpacker));
}

static int receive(struct unpack *u, uint8_t room[static ENTRY_ENCODED_MAX],
		   struct tar_entry *out, struct err *e)
{
	struct reader r = rd_new(slice_of(room, fread(room, 1, 2, u->from)));
	size_t len = rd_be16(&r);

	if (r.bad || len > ENTRY_ENCODED_MAX ||
	    fread(room, 1, len, u->from) != len ||
	    !entry_parse(slice_of(room, len), out))
		return broken(u, e);
	if (out->kind == ENTRY_FAILURE)
		return err_set(e, ERR_INVALID, "%.*s", SLICE_FMT(out->link));
	return 0;
}

int unpack_read(struct unpack *u, struct slice *out, struct err *e)
{
	struct tar_entry piece;

	if (u->left == 0)
		return 0;
	if (u->piece_left == 0) {
		if (receive(u, u->data, &piece, e) < 0)
			return -1;
		if (piece.size == 0 || piece.size > u->left)
			return broken(u, e);
		u->piece_left = piece.size;
	}
	*out = slice_of(u->data, MIN(u->piece_left, sizeof(u->data)));
	if (fread(u->data, 1, out->len, u->from) != out->len)
		return broken(u, e);
	u->piece_left -= out->len;
	u->left -= out->len;
	return 1;
}

int unpack_next(struct unpack *u, struct tar_entry *out, struct err *e)
{
	struct slice unread;
	int result;

	while ((result = unpack_read(u, &unread, e)) > 0)
		continue;
	while (result == 0) {
		if (receive(u, u->encoded, out, e) < 0)
			return -1;
		if (out->kind == ENTRY_END)
			return 0;
		if (allowance_charge(u->allowance, out, e) < 0)
			return -1;
		u->left = out->size;
		result = entry_check(out, e);
	}
	return result;
}
