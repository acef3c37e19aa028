#include "guest/account.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <unistd.h>

#include "base/fd.h"

#define DATABASE_MAX (4 * MIB)
/* To the kernel, the id after this one means "leave it as it is". */
#define ID_MAX (UINT32_MAX - 1)

static bool parse_id(struct slice s, uint32_t *out)
{
	uint64_t id = 0;

	if (!slice_to_u64(s, ID_MAX, &id))
		return false;
	*out = (uint32_t)id;
	return true;
}

/* name:password:uid:gid:comment:home:shell */
static bool parse_user(struct slice line, struct account *a)
{
	struct slice fields[6];

	for (size_t i = 0; i < ARRAY_LEN(fields); i++)
		fields[i] = slice_cut(&line, ':');
	return slice_to_str(fields[0], a->name, sizeof(a->name)) &&
	       parse_id(fields[2], &a->uid) && parse_id(fields[3], &a->gid) &&
	       slice_to_str(fields[5], a->home, sizeof(a->home));
}

/* name:password:gid:member,member */
static void join_if_member(struct slice line, struct account *a)
{
	struct slice fields[4];
	gid_t gid = 0;

	for (size_t i = 0; i < ARRAY_LEN(fields); i++)
		fields[i] = slice_cut(&line, ':');
	if (!parse_id(fields[2], &gid) || gid == a->gid)
		return;
	while (fields[3].len > 0 && a->ngroups < ARRAY_LEN(a->groups))
		if (slice_eq(slice_cut(&fields[3], ','), slice_str(a->name)))
			a->groups[a->ngroups++] = gid;
}

static bool find_user(struct slice user, struct slice passwd,
		      struct account *out)
{
	uid_t uid = 0;
	bool numeric = parse_id(user, &uid);

	while (passwd.len > 0)
		if (parse_user(slice_cut(&passwd, '\n'), out) &&
		    (numeric ? out->uid == uid
			     : slice_eq(slice_str(out->name), user)))
			return true;
	return false;
}

/* UID:GID, which needs no account, and has no other group. */
static bool parse_ids(struct slice gid, struct slice passwd,
		      struct account *out)
{
	struct slice uid = slice_cut(&gid, ':');

	if (!find_user(uid, passwd, out))
		*out = (struct account){.home = "/"};
	return parse_id(uid, &out->uid) && parse_id(gid, &out->gid);
}

int account_parse(const char *user, struct slice passwd, struct slice group,
		  struct account *out, struct err *e)
{
	bool by_ids = strchr(user, ':') != NULL;

	if (!(by_ids ? parse_ids : find_user)(slice_str(user), passwd, out))
		return err_set(e, ERR_NOT_FOUND,
			       "the sandbox has no user \"%s\"", user);
	out->groups[0] = out->gid;
	out->ngroups = 1;
	while (!by_ids && group.len > 0)
		join_if_member(slice_cut(&group, '\n'), out);
	return 0;
}

int account_find(const char *user, struct account *out, struct err *e)
{
	AUTO(buf_fini) struct buf passwd = buf_new(DATABASE_MAX);
	AUTO(buf_fini) struct buf group = buf_new(DATABASE_MAX);

	if (file_read(AT_FDCWD, "/etc/passwd", &passwd, e) < 0)
		return -1;
	if (file_read(AT_FDCWD, "/etc/group", &group, e) < 0 &&
	    e->sys != ENOENT)
		return -1;
	return account_parse(user != NULL && user[0] != '\0' ? user : "user",
			     buf_slice(&passwd), buf_slice(&group), out, e);
}

int account_become(const struct account *a, struct err *e)
{
	if (setgroups(a->ngroups, a->groups) < 0) {
		if (errno != EPERM)
			return err_sys(e, "join the groups of %s", a->name);
		if (a->uid != getuid())
			return err_set(e, ERR_DENIED,
				       "cannot become %s: only uid %u exists "
				       "in this sandbox",
				       a->name, getuid());
		return 0;
	}
	if (setresgid(a->gid, a->gid, a->gid) < 0 ||
	    setresuid(a->uid, a->uid, a->uid) < 0)
		return err_sys(e, "become %s", a->name);
	return 0;
}
