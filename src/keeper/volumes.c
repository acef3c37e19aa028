#include "keeper/volumes.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "runtime/volume.h"
#include "wire/resident.h"
#include "wire/volume.h"

#define COPY_FILE "volume-copy"
#define PROGRAM_MS 1800000

struct attached {
	struct volume volume;
	const char *target;
	char *source;
};

struct volumes {
	const struct context *ctx;
	bool by_copy;
	struct attached all[VOLUME_MOUNTS_MAX];
	size_t count;
	char snapshot[RESIDENT_SNAPSHOT_ID_MAX + 1]; /* the last noted */
	struct arena arena;

	/* A copy goes in two legs, by way of a file with no name. */
	bool giving;
	size_t current;
	struct link *link;
	int copy, complaint;
	struct archive *archive; /* the guest's leg */
	struct child program;	 /* and the host's */
	struct watch exit;
	struct timer deadline;
	struct deferred next;
	struct err failure; /* the first, if it has a text */
	archive_done *on_done;
	void *owner;
};

static int attach(struct volumes *v, struct slice text, struct err *e)
{
	const struct context *ctx = v->ctx;
	struct attached *a = &v->all[v->count++];

	a->volume = (struct volume){
		&ctx->spec->settings.home, ctx->vault.tenant,
		arena_str(&v->arena, slice_cut(&text, ':')), -1};
	a->target = arena_str(&v->arena, text);
	a->source = volume_path(&a->volume);
	if (volume_open(&a->volume, e) < 0)
		return -1;
	return volume_lock(&a->volume, v->by_copy ? VOLUME_ALONE : VOLUME_WRITE,
			   e);
}

static void on_deadline(struct timer *t)
{
	child_kill(&CONTAINER_OF(t, struct volumes, deadline)->program);
}

int volumes_open(const struct context *ctx, bool by_copy, struct volumes **out,
		 struct err *e)
{
	const struct strings *wanted = &ctx->spec->volumes;

	*out = NULL;
	if (wanted->n == 0)
		return 0;
	if (wanted->n > VOLUME_MOUNTS_MAX)
		return err_set(e, ERR_LIMIT, "more than %d volumes",
			       VOLUME_MOUNTS_MAX);

	struct volumes *v = *out = NEW(struct volumes);
	v->ctx = ctx;
	v->by_copy = by_copy;
	v->copy = v->complaint = v->program.pidfd = -1;
	timer_init(&v->deadline, ctx->loop, on_deadline);
	if (ctx->spec->restore != NULL)
		snprintf(v->snapshot, sizeof(v->snapshot), "%s",
			 ctx->spec->restore);
	for (size_t i = 0; i < wanted->n; i++)
		if (attach(v, slice_str(wanted->items[i]), e) < 0)
			return -1;
	return 0;
}

static void drop_copy(struct volumes *v)
{
	archive_free(TAKE(v->archive));
	watch_stop(&v->exit);
	timer_stop(&v->deadline);
	child_kill(&v->program);
	child_reap(&v->program);
	closep(&v->copy);
	closep(&v->complaint);
}

void volumes_cancel(struct volumes *v)
{
	if (v == NULL)
		return;
	drop_copy(v);
	deferred_cancel(&v->next);
}

void volumes_free(struct volumes *v)
{
	if (v == NULL)
		return;
	volumes_cancel(v);
	for (size_t i = 0; i < v->count; i++) {
		volume_close(&v->all[i].volume);
		free(v->all[i].source);
	}
	arena_fini(&v->arena);
	free(v);
}

void volumes_list_mounts(const struct volumes *v, struct runtime_mount *mounts,
			 size_t *count)
{
	for (size_t i = 0; v != NULL && !v->by_copy && i < v->count; i++)
		mounts[(*count)++] = (struct runtime_mount){
			v->all[i].source, v->all[i].target, .writable = true,
			.is_volume = true};
}

bool volumes_are_copied(const struct volumes *v)
{
	return v != NULL && v->by_copy;
}

static void on_next(struct deferred *d);

/* e is NULL if the current volume has arrived. */
static void end_copy(struct volumes *v, const struct err *e)
{
	if (e != NULL && v->failure.text[0] == '\0') {
		v->failure = *e;
		/* A caller would take some codes for the sandbox's end. */
		v->failure.code = ERR_FAILED;
		err_prefix(&v->failure, "the volume at %s was not %s",
			   v->all[v->current].target,
			   v->giving ? "written back" : "copied in");
	}
	drop_copy(v);
	v->current++;
	loop_defer(v->ctx->loop, &v->next, on_next);
}

static void on_guest_done(void *owner, const struct err *e);

static int start_guest(struct volumes *v, struct err *e)
{
	return archive_start_folder(v->ctx, v->link,
				    v->giving ? ARCHIVE_SAVE : ARCHIVE_RESTORE,
				    v->all[v->current].target, v->copy,
				    on_guest_done, v, &v->archive, e);
}

static int reap_program(struct volumes *v, struct err *e)
{
	char said[sizeof(e->text)];
	int status = child_reap(&v->program);
	ssize_t len = pread(v->complaint, said, sizeof(said), 0);
	struct slice text = slice_trim(slice_of(said, (size_t)MAX(len, 0)));

	if (status != 0)
		return err_set(e, ERR_FAILED, "%.*s (status %d)",
			       SLICE_FMT(text), status);
	return lseek(v->copy, 0, SEEK_SET) < 0 ? err_sys(e, "rewind it") : 0;
}

static void on_program_exit(struct watch *w, UNUSED int events)
{
	struct volumes *v = CONTAINER_OF(w, struct volumes, exit);
	struct err e;

	watch_stop(w);
	if (reap_program(v, &e) < 0 || (!v->giving && start_guest(v, &e) < 0))
		end_copy(v, &e);
	else if (v->giving)
		end_copy(v, NULL);
}

static int start_program(struct volumes *v, struct err *e)
{
	const struct volume *volume = &v->all[v->current].volume;
	const char *const argv[] = {
		VOLUME_PROGRAM,
		volume->home->path,
		volume->tenant,
		volume->id,
		v->giving ? VOLUME_WAY_REPLACE : VOLUME_WAY_PEEK,
		v->giving ? GUEST_SERVICE_RESTORE : GUEST_SERVICE_SAVE,
		"/",
		NULL,
	};

	v->complaint = memfd_create("complaint", MFD_CLOEXEC);
	if (v->complaint < 0 || lseek(v->copy, 0, SEEK_SET) < 0)
		return err_sys(e, "prepare its copy");

	/* With the last it has the lock, even if we are killed. */
	const int fds[] = {v->giving ? v->copy : SPAWN_NULL,
			   v->giving ? SPAWN_NULL : v->copy, v->complaint,
			   volume->fd};
	if (spawn(argv, fds, ARRAY_LEN(fds), &v->program, e) < 0)
		return -1;
	watch_init(&v->exit, v->ctx->loop, v->program.pidfd, on_program_exit);
	watch_set(&v->exit, WATCH_READ);
	timer_start(&v->deadline, PROGRAM_MS);
	return 0;
}

static void on_guest_done(void *owner, const struct err *e)
{
	struct volumes *v = owner;
	struct err why;

	if (e != NULL || !v->giving)
		end_copy(v, e);
	else if (start_program(v, &why) < 0)
		end_copy(v, &why);
}

static int begin_copy(struct volumes *v, struct err *e)
{
	int folder = v->ctx->folder;

	v->copy = openat(folder, COPY_FILE,
			 O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (v->copy < 0 || unlinkat(folder, COPY_FILE, 0) < 0)
		return err_sys(e, "make a file for its copy");
	return v->giving ? start_guest(v, e) : start_program(v, e);
}

/* Then its processes keep the files that they have open. */
static bool came_with_snapshot(const struct volumes *v)
{
	const struct spec *spec = v->ctx->spec;

	return spec->restore != NULL && !spec->clone &&
	       volume_has_mirror(&v->all[v->current].volume, spec->restore);
}

static void on_next(struct deferred *d)
{
	struct volumes *v = CONTAINER_OF(d, struct volumes, next);
	struct err e = v->failure;

	if (v->current == v->count)
		v->on_done(v->owner, e.text[0] != '\0' ? &e : NULL);
	else if (!v->giving && came_with_snapshot(v))
		end_copy(v, NULL);
	else if (begin_copy(v, &e) < 0)
		end_copy(v, &e);
}

static void copy_all(struct volumes *v, struct link *link,
		     archive_done *on_done, void *owner)
{
	v->current = 0;
	v->failure = (struct err){0};
	v->link = link;
	v->on_done = on_done;
	v->owner = owner;
	loop_defer(v->ctx->loop, &v->next, on_next);
}

void volumes_take(struct volumes *v, struct link *link, archive_done *on_done,
		  void *owner)
{
	v->giving = false;
	copy_all(v, link, on_done, owner);
}

void volumes_give(struct volumes *v, struct link *link, archive_done *on_done,
		  void *owner)
{
	v->giving = true;
	copy_all(v, link, on_done, owner);
}

void volumes_note_snapshot(struct volumes *v, const char *snapshot)
{
	struct err e;

	/* A repeated request may take no new one, and the old one is behind. */
	if (strcmp(v->snapshot, snapshot) == 0)
		return;
	snprintf(v->snapshot, sizeof(v->snapshot), "%s", snapshot);
	for (size_t i = 0; i < v->count; i++)
		if (volume_set_mirror(&v->all[i].volume, snapshot, &e) < 0)
			journal_fault(v->ctx->journal, "%s", e.text);
}
