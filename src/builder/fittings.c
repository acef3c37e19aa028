#include "builder/fittings.h"

#include "base/fd.h"
#include "builder/layer.h"
#include "image/shelf.h"
#include "runtime/runtime.h"

/* Each after the one that holds it. */
static const struct {
	const char *path;
	mode_t mode;
	bool ours; /* whatever the image has there is dropped */
} folders[] = {
	{"dev", 0755, true},
	{"proc", 0555, true},
	{"sys", 0555, true},
	{"etc", 0755},
	{"etc/airlock", 0755, true},
	{"etc/ssl", 0755},
	{"etc/ssl/certs", 0755},
	{"root", 0700},
	{"run", 0755},
	{"run/airlock", 0755, true},
	{"tmp", 01777},
};

static const struct {
	const char *path, *text;
} files[] = {
	{"etc/hostname", TEMPLATE_HOST_NAME "\n"},
	{"etc/hosts", TEMPLATE_HOSTS},
	{"etc/resolv.conf", TEMPLATE_RESOLV_CONF},
	{"run/airlock/airlock-guest", ""}, /* a mount point */
};

/* A new node in place of whatever is at the path, or NULL. */
static struct node *put(struct tree *t, const char *path, mode_t mode,
			struct err *e)
{
	struct slice above = slice_str(path), name = path_last(&above);
	struct node *folder = tree_find(t, above);

	if (folder != NULL && S_ISDIR(folder->mode))
		return tree_put(t, folder, name, mode);
	err_fill(e, ERR_INVALID, "its links leave no place for /%s", path);
	return NULL;
}

static struct node *need_folder(struct tree *t, const char *path, mode_t mode,
				struct err *e)
{
	struct node *n = tree_find(t, slice_str(path));

	return n != NULL && S_ISDIR(n->mode) ? n
					     : put(t, path, S_IFDIR | mode, e);
}

static int put_file(struct tree *t, const char *path, struct slice text,
		    struct err *e)
{
	struct node *n = put(t, path, S_IFREG | 0644, e);

	if (n == NULL)
		return -1;
	n->text = arena_copy(&t->arena, text);
	n->size = text.len;
	return 0;
}

/* What is missing, or no file, reads as empty. Ends the last line. */
static int read_lines(struct tree *t, const char *path, struct buf *out,
		      struct err *e)
{
	const struct node *n = tree_find(t, slice_str(path));

	if (n == NULL || !S_ISREG(n->mode) || n->layer < 0 || n->size == 0)
		return 0;
	if (n->size > PASSWD_MAX)
		return err_set(e, ERR_LIMIT, "its /%s is too large", path);

	AUTO(closep) int fd = layer_open_file(n, e);
	if (fd < 0 || fd_read_all(fd, out, e) < 0)
		return -1;
	if (!slice_ends(buf_slice(out), S("\n")))
		buf_u8(out, '\n');
	return 0;
}

/* Appends a line of passwd(5) or group(5), unless its name is there. */
static bool add_line(struct buf *lines, const char *line)
{
	struct slice start = slice_of(line, strcspn(line, ":") + 1);

	for (struct slice rest = buf_slice(lines); rest.len > 0;)
		if (slice_starts(slice_cut(&rest, '\n'), start))
			return false;
	buf_str(lines, line);
	return true;
}

/* A home that was there before its account becomes the account's too. */
static int add_home(struct tree *t, bool new_account, struct err *e)
{
	if (need_folder(t, "home", 0755, e) == NULL)
		return -1;

	uint64_t before = t->count;
	struct node *home = need_folder(t, "home/user", 0755, e);

	if (home == NULL)
		return -1;
	if (new_account || t->count > before)
		home->uid = home->gid = RUNTIME_USER_UID;
	return 0;
}

static int add_accounts(struct tree *t, bool step, struct slice *out,
			struct err *e)
{
	AUTO(buf_fini) struct buf passwd = buf_new(2 * PASSWD_MAX);
	AUTO(buf_fini) struct buf group = buf_new(2 * PASSWD_MAX);

	if (read_lines(t, "etc/passwd", &passwd, e) < 0 ||
	    read_lines(t, "etc/group", &group, e) < 0)
		return -1;
	add_line(&passwd, "root:*:0:0:root:/root:/bin/sh\n");
	add_line(&group, "root:x:0:\n");
	if (!step) {
		bool added = add_line(
			&passwd, "user:*:1000:1000:user:/home/user:/bin/sh\n");

		add_line(&group, "user:x:1000:\n");
		if (add_home(t, added, e) < 0)
			return -1;
	}
	*out = arena_copy(&t->arena, buf_slice(&passwd));
	if (put_file(t, "etc/passwd", *out, e) < 0)
		return -1;
	return put_file(t, "etc/group", buf_slice(&group), e);
}

int fittings_add(struct tree *t, bool step, struct slice *passwd, struct err *e)
{
	t->root->mode = S_IFDIR | 0755;
	t->root->uid = t->root->gid = 0;
	for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
		const char *path = folders[i].path;
		mode_t mode = folders[i].mode;

		if ((folders[i].ours ? put(t, path, S_IFDIR | mode, e)
				     : need_folder(t, path, mode, e)) == NULL)
			return -1;
	}
	for (size_t i = 0; i < ARRAY_LEN(files); i++)
		if (put_file(t, files[i].path, slice_str(files[i].text), e) < 0)
			return -1;
	return add_accounts(t, step, passwd, e);
}
