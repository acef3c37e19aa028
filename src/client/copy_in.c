/* Copying into a sandbox. No link in a folder is read through. */
#include "client/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "client/attach.h"

struct place {
	int dir;
	const char *name;   /* in it */
	const char *remote; /* where it goes */
	unsigned depth;
};

static int send_any(struct copy *c, const struct place *p, struct err *e);

static int send_content(struct copy *c, int fd, const char *remote,
			const struct stat *st, struct err *e)
{
	AUTO(freep) char *file = copy_target(c, remote);
	AUTO(freep)
	char *target = st != NULL ? xasprintf("%s&mode=%04o", file,
					      st->st_mode & ACCESSPERMS)
				  : xstrdup(file);

	c->files++;
	return api_call(c->api,
			&(struct api_request){"PUT", target, .source = &fd},
			NULL, e);
}

/* The API makes no links, so the sandbox's own ln does. */
static int send_link(struct copy *c, const struct place *p, struct err *e)
{
	char target[PATH_MAX] = "";

	if (readlinkat(p->dir, p->name, target, sizeof(target) - 1) < 0)
		return err_sys(e, "read the link %s", p->name);
	json_auto_t *body = json_pack("{s[sssss]}", "command", "ln", "-sfn",
				      "--", target, p->remote);
	if (body == NULL)
		return copy_skip(c, p->remote, "it is not UTF-8");
	if (text_set(body, "user", c->user, e) < 0)
		return -1;
	int status = attach_new(
		c->api, body,
		(struct attach_options){c->sandbox, .escape = true}, e);
	if (status > 0)
		return copy_skip(c, p->remote, "ln failed in the sandbox");
	c->links++;
	return status;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static int send_folder(struct copy *c, const struct place *p, int fd,
		       struct err *e)
{
	AUTO(closedirp) DIR *list = dir_list(fd, ".");
	json_auto_t *made = NULL;
	const char *name;

	if (list == NULL)
		return err_sys(e, "list %s", p->name);
	if (p->depth == COPY_DEPTH_MAX)
		return copy_skip(c, p->remote, "it is too deep");
	if (copy_ask(c, "mkdir", p->remote, NULL, e) < 0 ||
	    copy_stat(c, p->remote, &made, e) < 0)
		return -1;
	c->folders++;
	while (errno = 0, (name = dir_next(list)) != NULL) {
		/* Absolute, since ln may run in another folder. */
		AUTO(freep)
		char *path = xasprintf("%s/%s", text_of(made, "path"), name);

		if (send_any(c, &(struct place){fd, name, path, p->depth + 1},
			     e) < 0)
			return -1;
	}
	return errno != 0 ? err_sys(e, "list %s", p->name) : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded */
static int send_any(struct copy *c, const struct place *p, struct err *e)
{
	bool named = p->depth == 0; /* by the user, who may mean a pipe */
	struct stat st;

	if (fstatat(p->dir, p->name, &st, named ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
		return err_sys(e, "%s", p->name);
	if (S_ISLNK(st.st_mode))
		return send_link(c, p, e);
	if (!named && !S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
		return copy_skip(c, p->remote, "it is no file, folder or link");

	AUTO(closep)
	int fd = openat(p->dir, p->name,
			O_RDONLY | O_CLOEXEC | O_NOCTTY |
				(named ? 0 : O_NOFOLLOW));
	if (fd < 0)
		return err_sys(e, "%s", p->name);
	if (S_ISDIR(st.st_mode))
		return send_folder(c, p, fd, e);
	return send_content(c, fd, p->remote, S_ISREG(st.st_mode) ? &st : NULL,
			    e);
}

int copy_in(struct copy *c, const char *from, const char *to, struct err *e)
{
	json_auto_t *found = NULL;

	if (strcmp(from, "-") == 0)
		return send_content(c, STDIN_FILENO, to, NULL, e);
	if (copy_stat(c, to, &found, e) < 0 && e->code != ERR_NOT_FOUND)
		return -1;

	const char *type = text_of(found, "file_type");
	AUTO(freep)
	char *remote =
		copy_destination(from, to,
				 strcmp(type, "directory") == 0 ||
					 slice_ends(slice_str(to), S("/")));
	return send_any(c, &(struct place){AT_FDCWD, from, remote}, e);
}
