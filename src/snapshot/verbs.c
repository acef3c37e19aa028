#include "snapshot/verbs.h"

#include <errno.h>

#include "snapshot/manifest.h"

int verb_check_id(const char *id, struct err *e)
{
	if (!manifest_id_ok(id))
		return err_set(
			e, ERR_INVALID,
			"a snapshot's id is 1 to %d letters, digits, '_' and '-'",
			SNAPSHOT_ID_LEN);
	return 0;
}

int verb_end(struct depot *d, int result, const char *verb, const char *id,
	     struct err *e)
{
	d->blobs->ops->release_all(d->blobs);
	if (result == 0)
		return 0;
	if (e->sys == ENOSPC || e->sys == EDQUOT || e->sys == EFBIG) {
		e->code = ERR_LIMIT;
		err_prefix(e, "the disk is full");
	} else if (e->sys == ENOENT) {
		e->code =
			ERR_FAILED; /* it is not the snapshot that is missing */
	}
	return err_wrap(e, "%s %s", verb, id);
}

int depot_stat(struct depot *d, const char *id, struct snapshot_info *out,
	       struct err *e)
{
	AUTO(manifest_fini) struct manifest m = {0};

	if (verb_check_id(id, e) < 0)
		return -1;

	int result = manifest_get(d, id, &m, e);
	*out = m.info;
	return verb_end(d, result, "read snapshot", id, e);
}

/* The sync keeps a manifest from coming back after its chunks have gone. */
int depot_remove(struct depot *d, const char *id, struct err *e)
{
	if (verb_check_id(id, e) < 0)
		return -1;

	int result = d->blobs->ops->remove(d->blobs, BLOB_MANIFESTS, id, e);
	if (result == 0)
		result = d->blobs->ops->sync(d->blobs, BLOB_MANIFESTS, e);
	return verb_end(d, result, "remove snapshot", id, e);
}

struct listing {
	blob_visit *visit;
	void *arg;
};

static int on_listed(void *arg, const struct blob_listed *b, struct err *e)
{
	const struct listing *l = arg;

	return manifest_id_ok(b->name) ? l->visit(l->arg, b, e) : 0;
}

int depot_list(struct depot *d, blob_visit *visit, void *arg, struct err *e)
{
	return d->blobs->ops->list(d->blobs, BLOB_MANIFESTS, on_listed,
				   &(struct listing){visit, arg}, e);
}
