/* airlock template import */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "builder/commands.h"
#include "builder/pack.h"
#include "builder/saved.h"

static int find_hidden(struct hide_set *out, struct err *e)
{
	AUTO(settings_fini) struct settings settings = {0};

	settings_init(&settings);
	if (settings_load(&settings, e) < 0)
		return -1;
	return hide_set_init(out, &settings, e);
}

/* Each returns 1 for an image, or 0 and the digest of a root's one layer. */

static int from_folder(struct draft *d, int folder, struct arena *arena,
		       struct manifest *m, char digest[static DIGEST_SIZE],
		       struct err *e)
{
	AUTO(hide_set_fini) struct hide_set hidden = {0};
	int found = saved_from_folder(d, folder, arena, m, e);

	if (found != 0)
		return found;
	if (find_hidden(&hidden, e) < 0)
		return -1;
	return pack_folder(d, folder, &hidden, digest, e);
}

/* From a copy, which cannot change and can be read twice. */
static int from_archive(struct draft *d, int fd, struct arena *arena,
			struct manifest *m, char digest[static DIGEST_SIZE],
			struct err *e)
{
	if (draft_put(d, fd, NULL, digest, e) < 0)
		return -1;

	AUTO(closep) int copy = draft_open_blob(d, digest, e);
	return copy < 0 ? -1 : saved_from_archive(d, copy, arena, m, e);
}

static int import_path(struct draft *d, const char *name, const char *path,
		       struct template **out, struct err *e)
{
	AUTO(closep)
	int fd = strcmp(path, "-") == 0
			 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			 : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	AUTO(arena_fini) struct arena arena = {0};
	struct manifest m = {0};
	char digest[DIGEST_SIZE];
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_sys(e, "open it");
	if (S_ISCHR(st.st_mode))
		return err_set(e, ERR_INVALID,
			       "it is a terminal or a device, not an archive");

	int image = S_ISDIR(st.st_mode)
			    ? from_folder(d, fd, &arena, &m, digest, e)
			    : from_archive(d, fd, &arena, &m, digest, e);
	if (image < 0 || (!image && manifest_add_layer(&m, digest, e) < 0))
		return -1;
	return draft_commit(d, &m, name, out, e);
}

static int import(const struct cli_args *args, struct err *e)
{
	const char *name = args->operands.items[0];
	const char *path = args->operands.items[1];
	AUTO(draft_freep) struct draft *d = NULL;
	AUTO(template_freep) struct template *t = NULL;
	AUTO(buf_fini) struct buf line = buf_new(KIB);

	if (draft_check_name(name, e) < 0 || draft_begin(args, &d, e) < 0)
		return -1;
	if (import_path(d, name, path, &t, e) < 0)
		return err_wrap(e, "cannot import %s",
				strcmp(path, "-") ? path : "standard input");
	buf_printf(&line, "%s\n", t->digest);
	return cli_print(&line, e);
}

const struct cli_command template_import_command = {
	.name = "template import",
	.operands = "NAME[:TAG] PATH",
	.summary = "Make a template from an archive or a folder",
	.details =
		"PATH holds a root file system, an OCI layout or what `docker save` writes. It is\n"
		"a folder or a tar archive, which may be compressed with gzip, zstd, xz or bzip2;\n"
		"- is standard input. Prints the template's digest.",
	.options = (const struct cli_option[]){DRAFT_OPTIONS, {0}},
	.min_operands = 2,
	.max_operands = 2,
	.run = import,
};
