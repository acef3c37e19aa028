#include "builder/dockerfile/source.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/mem.h"
#include "runtime/path.h"

int source_read_file(const struct source *s, const char *path, struct buf *out,
		     struct err *e)
{
	const char *name = basename(path);
	AUTO(freep) char *given = xasprintf("%.*s.", (int)(name - path), path);
	AUTO(freep) char *folder = realpath(given, NULL);
	const char *within =
		folder != NULL ? path_below(folder, s->path) : NULL;
	struct place file;

	if (within == NULL)
		return file_read(AT_FDCWD, path, out, e);

	AUTO(freep) char *relative = place_join(within, name);
	if (place_find(&s->root, relative, &file, e) < 0)
		return -1;
	if (!S_ISREG(file.st.st_mode))
		return err_set(e, ERR_NOT_FOUND,
			       "%s is not a file in the context", path);
	return place_read(&s->root, relative, out, e);
}

static int read_rules(struct source *s, const char *dockerfile, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(IGNORE_MAX);
	AUTO(freep) char *own = xasprintf("%s.dockerignore", dockerfile);
	AUTO(freep) char *usual = xasprintf("%s/.dockerignore", s->path);
	struct stat st;
	const char *path = lstat(own, &st) == 0 ? own : usual;

	if (lstat(path, &st) < 0)
		return 0;
	if (source_read_file(s, path, &text, e) < 0)
		return -1;
	/* As UTF-16 it would match nothing, and so hide nothing. */
	if (slice_has(buf_slice(&text), '\0'))
		return err_set(
			e, ERR_INVALID,
			".dockerignore has a NUL byte; save it as UTF-8");
	ignore_read(&s->ignore, buf_slice(&text));
	return 0;
}

int source_open_context(const char *folder, const char *dockerfile,
			const struct settings *settings, struct source *out,
			struct err *e)
{
	char *real = realpath(folder, NULL);

	*out = (struct source){.root.fd = -1, .path = real};
	if (real != NULL)
		out->root.fd = open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (out->root.fd < 0)
		return err_sys(e, "open the context %s", folder);
	if (hide_set_init(&out->root.hidden, settings, e) < 0)
		return -1;
	if (hide_set_holds(&out->root.hidden, out->root.fd))
		return err_set(e, ERR_DENIED,
			       "the context is in airlock's state folder");

	return read_rules(out, dockerfile, e);
}

void source_close(struct source *s)
{
	root_close(&s->root);
	free(TAKE(s->path));
	ignore_fini(&s->ignore);
}

enum source_verdict source_judge(const struct source *s, const char *path,
				 const struct stat *st)
{
	if (hide_set_has(&s->root.hidden, st))
		return SOURCE_LEAVE;
	if (s->root.view != NULL && ustar_leaves_out(path))
		return SOURCE_LEAVE;
	if (!ignore_covers(&s->ignore, path))
		return SOURCE_TAKE;
	return S_ISDIR(st->st_mode) && ignore_may_keep_below(&s->ignore, path)
		       ? SOURCE_SEARCH
		       : SOURCE_LEAVE;
}
