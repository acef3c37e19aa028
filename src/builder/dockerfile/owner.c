#include "builder/dockerfile/owner.h"

#define DATABASE_MAX (4 * MIB)
#define ID_MAX (UINT32_MAX - 1)

/* Both files start name:password:id, and passwd(5) goes on with the group. */
static int find(const struct root *root, const char *file, struct slice name,
		uint64_t *id, uint64_t *group, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(DATABASE_MAX);

	if (slice_eq(name, S("root")))
		name = S("0");
	if (slice_to_u64(name, ID_MAX, id)) {
		*group = *id;
		return 0;
	}
	if (place_read(root, file, &text, e) < 0)
		return -1;
	for (struct slice rest = buf_slice(&text); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');

		if (!slice_eq(slice_cut(&line, ':'), name))
			continue;
		slice_cut(&line, ':');
		if (!slice_to_u64(slice_cut(&line, ':'), ID_MAX, id))
			continue;
		if (!slice_to_u64(slice_cut(&line, ':'), ID_MAX, group))
			*group = *id;
		return 0;
	}
	return err_set(e, ERR_NOT_FOUND, "%s has no \"%.*s\"", file,
		       SLICE_FMT(name));
}

int owner_find(const struct root *root, const char *text, struct owner *out,
	       struct err *e)
{
	struct slice group = slice_str(text), user = slice_cut(&group, ':');
	uint64_t uid, gid, unused;

	if (find(root, "/etc/passwd", user, &uid, &gid, e) < 0 ||
	    (group.len > 0 &&
	     find(root, "/etc/group", group, &gid, &unused, e) < 0))
		return -1;
	*out = (struct owner){(uid_t)uid, (gid_t)gid};
	return 0;
}

bool owner_has_account(const struct root *root, const char *uid)
{
	AUTO(buf_fini) struct buf text = buf_new(DATABASE_MAX);
	struct err ignored;

	if (place_read(root, "/etc/passwd", &text, &ignored) < 0)
		return false;
	for (struct slice rest = buf_slice(&text); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');

		slice_cut(&line, ':');
		slice_cut(&line, ':');
		if (slice_eq(slice_cut(&line, ':'), slice_str(uid)))
			return true;
	}
	return false;
}
