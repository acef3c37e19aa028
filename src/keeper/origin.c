#include "keeper/origin.h"

#include <errno.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "sandbox/snapshot.h"

static int check_runtime(const struct origin *o, struct err *e)
{
	const char *wanted = o->ctx->spec->settings.runtime;

	if (wanted != NULL && strcmp(wanted, "auto") != 0 &&
	    strcmp(wanted, o->record.runtime) != 0)
		return err_set(e, ERR_INVALID,
			       "it was taken in the %s runtime, not in %s",
			       o->record.runtime, wanted);
	return 0;
}

int origin_load(struct context *ctx, struct origin **out, struct err *e)
{
	const struct spec *spec = ctx->spec;
	const char *without = spec->restore_files_only ? CAPTURE_MEMORY : NULL;
	struct origin *o = *out = NEW(struct origin);

	o->ctx = ctx;
	o->bytes = buf_new(RECORD_MAX);
	o->capture = folder_make_capture(ctx->folder, e);
	if (o->capture < 0 ||
	    snapshot_load_wait(&ctx->vault, spec->restore, without, o->capture,
			       e) < 0 ||
	    file_read(o->capture, RECORD_FILE, &o->bytes, e) < 0 ||
	    record_decode(buf_slice(&o->bytes), &o->record, e) < 0 ||
	    check_runtime(o, e) < 0)
		return -1;
	loop_refresh(ctx->loop);
	ctx->resumed = o->record.full && !spec->restore_files_only;
	if (ctx->resumed)
		memcpy(ctx->ca_id, o->record.ca_id, sizeof(ctx->ca_id));
	return 0;
}

void origin_free(struct origin *o)
{
	if (o == NULL)
		return;
	archive_free(o->archive);
	closep(&o->capture);
	if (dir_remove(o->ctx->folder, FOLDER_CAPTURE) < 0)
		journal_fault(o->ctx->journal, "remove a capture: %s",
			      strerror(errno));
	buf_fini(&o->bytes);
	free(o);
}

static int restore_sessions(const struct origin *o, const struct parts *parts,
			    struct err *e)
{
	bool clone = o->ctx->spec->clone;

	/* Another sandbox's commands, with no process left, are only noise. */
	if (!o->ctx->resumed)
		return clone ? 0
			     : jobs_restore(parts->jobs, o->record.sessions,
					    FATE_LOST, e);
	if (jobs_restore(parts->jobs, o->record.sessions,
			 clone ? FATE_COPIED : FATE_WOKEN, e) < 0)
		return -1;
	link_kill_unclaimed(parts->link);
	return 0;
}

int origin_restore(struct origin *o, const struct parts *parts,
		   archive_done *on_done, void *owner, struct err *e)
{
	if (broker_restore(parts->broker, o->record.names, o->ctx->resumed, e) <
		    0 ||
	    restore_sessions(o, parts, e) < 0)
		return -1;
	if (parts->runtime->ops->saves_memory)
		return 0;
	if (archive_start(o->ctx, parts->link, ARCHIVE_RESTORE, o->capture,
			  on_done, owner, &o->archive, e) < 0)
		return -1;
	return 1;
}
