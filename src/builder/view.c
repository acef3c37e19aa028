#include "builder/view.h"

#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "runtime/ids.h"

struct opening {
	struct view *view;
	const struct template *template;
	const struct template_owner *owner;
	struct allowance allowance;
};

/* From the folder, which has a layer once however often it is named. */
static uint64_t packed_bytes(const struct template *t)
{
	AUTO(closedirp) DIR *list = dir_list(t->fd, ".");
	uint64_t sum = 0;
	struct stat st;

	for (const char *name; (name = dir_next(list)) != NULL;)
		if (digest_is_hex(name) && fstatat(t->fd, name, &st, 0) == 0)
			sum += (uint64_t)st.st_size;
	return sum;
}

static int unpack_layer(struct opening *o, const char *digest, const char *name,
			struct err *e)
{
	int staging = o->view->staging.fd;
	AUTO(closep)
	int archive = openat(o->template->fd, digest_hex(digest),
			     O_RDONLY | O_CLOEXEC);

	if (archive < 0 || mkdirat(staging, name, 0700) < 0)
		return err_sys(e, "unpack it");

	AUTO(closep) int layer = shelf_hold(staging, name);
	if (layer < 0)
		return err_sys(e, "unpack it");
	if (layer_unpack(archive, layer, o->owner, &o->allowance, e) < 0)
		return -1;
	/* The steps that follow will want it. Another may have come first. */
	if (o->template->manifest.step && syncfs(layer) == 0)
		renameat(staging, name, o->view->cache, name);
	return TAKE_FD(layer);
}

static int add_layer(struct opening *o, const char *digest, struct err *e)
{
	struct view *v = o->view;
	char form[FORM_NAME_SIZE];
	AUTO(freep)
	char *name = xasprintf("%s-%s", digest_hex(digest),
			       shelf_form_name(o->owner, form));
	int layer = shelf_hold(v->cache, name);

	if (layer < 0)
		layer = shelf_hold(v->staging.fd, name);
	if (layer < 0)
		layer = unpack_layer(o, digest, name, e);
	if (layer < 0)
		return -1;
	v->layers[v->layer_count++] = layer;
	return layer_apply(layer, &v->tree, e);
}

int view_open_for(int shelf, const struct template *t,
		  const struct errand *errand, struct view **out, struct err *e)
{
	const struct manifest *m = &t->manifest;
	AUTO(view_freep) struct view *v = NEW(struct view);
	struct opening o = {v, t, &errand->owner,
			    allowance_new(errand->max_bytes, errand->max_files,
					  packed_bytes(t))};

	/* Ours stops a layer as it is unpacked; the tree counts for itself. */
	tree_init(&v->tree, o.allowance);
	v->staging = (struct staging)STAGING_NONE;
	v->cache = home_subfolder(shelf, SHELF_UNPACKED, e);
	if (v->cache < 0 || staging_begin(shelf, &v->staging, e) < 0)
		return -1;
	for (size_t i = 0; i < m->layer_count; i++) {
		if (add_layer(&o, m->layers[i], e) == 0)
			continue;
		if (m->layer_count > 1)
			err_prefix(e, "layer %zu of %zu", i + 1,
				   m->layer_count);
		return -1;
	}
	*out = TAKE(v);
	return 0;
}

int view_open(const struct template *t, struct view **out, struct err *e)
{
	AUTO(closep) int shelf = shelf_of(t, e);
	struct errand errand = {.owner = ids_template_owner(),
				.max_bytes = UINT64_MAX,
				.max_files = UINT64_MAX};

	if (errand.owner.kind == OWNER_SUBORDINATE)
		errand.owner = (struct template_owner){OWNER_ONE, geteuid(),
						       getegid()};
	return shelf < 0 ? -1 : view_open_for(shelf, t, &errand, out, e);
}

void view_free(struct view *v)
{
	if (v == NULL)
		return;
	tree_fini(&v->tree);
	while (v->layer_count > 0)
		closep(&v->layers[--v->layer_count]);
	closep(&v->cache);
	staging_end(&v->staging);
	free(v);
}
