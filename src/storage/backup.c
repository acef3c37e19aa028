/* airlock store backup */
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/key_paths.h"
#include "base/log.h"
#include "base/mem.h"
#include "command/settings_options.h"
#include "storage/commands.h"
#include "storage/gather.h"

struct backup {
	struct gathering gathering;
	enum bale_owners owners;
	int fd;
};

/* ERR_LIMIT if the backup is whole, but lacks something. */
static int write_all(void *arg, struct err *e)
{
	struct backup *b = arg;
	AUTO(bale_freep) struct bale *bale = NULL;

	if (bale_new(b->fd, b->owners, &bale, e) < 0 ||
	    gather(&b->gathering, bale, e) < 0 || bale_finish(bale, e) < 0) {
		e->code = ERR_FAILED;
		return -1;
	}
	if (b->gathering.missed > 0)
		return err_set(e, ERR_LIMIT,
			       "the backup lacks all or part of %ju files",
			       b->gathering.missed);
	return 0;
}

static void backup_fini(struct backup *b)
{
	free(b->gathering.spared);
}

static void spare(struct gathering *g, int dir, const char *path)
{
	g->spared =
		xreallocarray(g->spared, g->nspared + 1, sizeof(*g->spared));
	if (fstatat(dir, path, &g->spared[g->nspared], AT_EMPTY_PATH) == 0)
		g->nspared++;
}

/* The master keys of a state folder. */
struct keys {
	struct arena arena;
	struct strings paths; /* real ones, each once */
	bool are_wanted;
};

static void keys_fini(struct keys *k)
{
	arena_fini(&k->arena);
}

static void add_key(struct keys *k, struct slice path)
{
	AUTO(freep) char *given = slice_dup(path);
	AUTO(freep) char *real = realpath(given, NULL);

	if (real == NULL)
		return;
	for (size_t i = 0; i < k->paths.n; i++)
		if (strcmp(k->paths.items[i], real) == 0)
			return;
	strings_add(&k->paths, &k->arena, slice_str(real));
}

/* A server may have been told of one that our own settings do not name. */
static int find_keys(const struct settings *s, struct keys *k, struct err *e)
{
	AUTO(freep) char *own = xasprintf("%s/" GATHER_OWN_KEY, s->home.path);
	AUTO(buf_fini) struct buf used = buf_new(KEY_PATHS_MAX);

	if (key_paths_read(s->home.path, &used, e) < 0)
		return -1;
	add_key(k, slice_str(own));
	add_key(k, slice_str(s->master_key_file));
	for (struct slice rest = buf_slice(&used); rest.len > 0;)
		add_key(k, slice_cut(&rest, '\n'));
	return 0;
}

/* Returns the exit status. */
static int back_up_to(const struct settings *s, const struct keys *keys, int fd,
		      struct err *e)
{
	AUTO(backup_fini)
	struct backup b = {{&s->home, keys->are_wanted}, bale_our_owners(), fd};
	AUTO(closep)
	int lock = openat(s->home.fd, "backup.lock",
			  O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
		return errno == EWOULDBLOCK
			       ? err_set(e, ERR_UNAVAILABLE,
					 "another backup is under way")
			       : err_sys(e, "lock %s", s->home.path);
	spare(&b.gathering, fd, "");
	for (size_t i = 0; !keys->are_wanted && i < keys->paths.n; i++)
		spare(&b.gathering, AT_FDCWD, keys->paths.items[i]);

	int status = gather_stage(&s->home, e);
	if (status == 0 && bale_run(write_all, &b, e) < 0)
		status = e->code == ERR_LIMIT ? EXIT_INCOMPLETE : -1;
	if (dir_remove(s->home.fd, GATHER_STAGE) < 0 && status >= 0)
		return err_sys(e, "remove %s/" GATHER_STAGE, s->home.path);
	if (status == EXIT_INCOMPLETE)
		log_say("%s", e->text);
	return status;
}

static int put_in_place(int fd, const char *draft, const char *path,
			struct err *e)
{
	AUTO(freep) char *copy = xstrdup(path);
	AUTO(closep)
	int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fsync(fd) < 0 || rename(draft, path) < 0 ||
	    (folder >= 0 && fsync(folder) < 0))
		return err_sys(e, "write %s", path);
	return 0;
}

static int back_up_to_file(const struct settings *s, const struct keys *keys,
			   const char *path, struct err *e)
{
	AUTO(freep) char *draft = xasprintf("%s.XXXXXX", path);
	struct stat st;

	if (lstat(path, &st) == 0)
		return err_set(e, ERR_INVALID, "%s exists; choose a new name",
			       path);

	AUTO(closep) int fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return err_sys(e, "create %s", path);

	int status = back_up_to(s, keys, fd, e);
	if (status >= 0 && put_in_place(fd, draft, path, e) == 0)
		return status;
	unlink(draft);
	return -1;
}

static void say_what_is_elsewhere(const struct settings *s,
				  const struct keys *keys)
{
	AUTO(freep) char *inside = xasprintf("%s/", s->home.path);

	for (size_t i = 0; i < keys->paths.n; i++)
		if (!keys->are_wanted ||
		    !slice_starts(slice_str(keys->paths.items[i]),
				  slice_str(inside)))
			log_say("the backup lacks the master key %s; keep a copy apart from it, or no secret or snapshot will open",
				keys->paths.items[i]);
	if (s->database != NULL)
		log_say("the backup lacks what is in PostgreSQL");
	if (s->blobs != NULL)
		log_say("the backup lacks the snapshots in S3");
	if (s->database != NULL || s->blobs != NULL)
		log_say("the backup has the URL of each store, with any password that is in it");
}

static int back_up(const struct cli_args *args, struct err *e)
{
	AUTO(settings_fini) struct settings s;
	const char *path = args->operands.items[0];
	AUTO(keys_fini)
	struct keys keys = {.are_wanted = cli_flag(args, "with-key")};
	bool piped = strcmp(path, "-") == 0;

	settings_init(&s);
	if (piped && isatty(STDOUT_FILENO))
		return cli_misuse(args, "standard output is a terminal");
	if (settings_from_options(args, &s, e) < 0 ||
	    find_keys(&s, &keys, e) < 0)
		return -1;
	umask(077);

	int status = piped ? back_up_to(&s, &keys, STDOUT_FILENO, e)
			   : back_up_to_file(&s, &keys, path, e);
	if (status >= 0)
		say_what_is_elsewhere(&s, &keys);
	return status;
}

const struct cli_command store_backup_command = {
	.name = "store backup",
	.operands = "FILE",
	.summary =
		"Write the state folder to a new file, or - for standard output",
	.details =
		"The server and sandboxes may be running. A running sandbox is kept only as its\n"
		"last snapshot and its audit log. The status is 3 if some files were left out.",
	.options =
		(const struct cli_option[]){
			{"with-key", NULL,
			 "Include the master key, so that whoever has the file can read every secret"},
			{0},
		},
	.min_operands = 1,
	.max_operands = 1,
	.run = back_up,
};
