#include "builder/derive.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "builder/block_form.h"
#include "builder/fittings.h"
#include "builder/folder_form.h"
#include "builder/view.h"
#include "runtime/subids.h"

struct work {
	int shelf;
	const struct template *template;
	const struct errand *errand;
	const char *folder, *block; /* the forms to make, or NULL */
};

static int add_size(void *arg, UNUSED const char *name, struct node *node,
		    struct err *e)
{
	*(uint64_t *)arg += node->size;
	return tree_each(node, add_size, arg, e);
}

/* They are the same for every form, so the first to be made writes them. */
static int write_facts(int template, const struct tree *t, struct slice passwd,
		       struct err *e)
{
	uint64_t bytes = 0;

	if (faccessat(template, ROOT_SIZE, F_OK, 0) == 0)
		return 0;
	if (tree_each(t->root, add_size, &bytes, e) < 0 ||
	    file_write(template, ROOT_PASSWD, passwd, 0600, e) < 0)
		return -1;

	AUTO(freep) char *size = xasprintf("%" PRIu64 "\n", bytes);
	return file_write(template, ROOT_SIZE, slice_str(size), 0600, e);
}

static int publish(int staging, const char *form, int template, struct err *e)
{
	if (form != NULL && renameat(staging, form, template, form) < 0)
		return err_sys(e, "keep %s", form);
	return 0;
}

static int make_forms(void *arg, struct err *e)
{
	const struct work *w = arg;
	const struct template *t = w->template;
	AUTO(view_freep) struct view *v = NULL;
	struct slice passwd;

	if (view_open_for(w->shelf, t, w->errand, &v, e) < 0 ||
	    fittings_add(&v->tree, t->manifest.step, &passwd, e) < 0 ||
	    write_facts(t->fd, &v->tree, passwd, e) < 0)
		return -1;

	int staging = v->staging.fd;
	if (w->folder != NULL && folder_form_write(&v->tree, staging, w->folder,
						   &w->errand->owner, e) < 0)
		return -1;
	if (w->block != NULL &&
	    block_form_write(&v->tree, staging, w->block, e) < 0)
		return -1;
	/* Or a power cut could leave a whole form with empty files in it. */
	if (syncfs(staging) < 0)
		return err_sys(e, "write the template to the disk");
	if (publish(staging, w->block, t->fd, e) < 0)
		return -1;
	return publish(staging, w->folder, t->fd, e);
}

static const char *if_missing(bool wanted, int template, const char *form)
{
	return wanted && faccessat(template, form, F_OK, 0) < 0 ? form : NULL;
}

int derive(int shelf, int template, const struct errand *errand, struct err *e)
{
	const struct template_owner *owner = &errand->owner;
	char name[FORM_NAME_SIZE];
	AUTO(template_freep) struct template *t = NULL;
	AUTO(closep)
	int turn = openat(template, ROOT_MANIFEST, O_RDONLY | O_CLOEXEC);

	/* Of many sandboxes that want the same form, one has it made. */
	if (turn < 0 || TEMP_FAILURE_RETRY(flock(turn, LOCK_EX)) < 0)
		return err_sys(e, "lock the template");
	if (shelf_load(template, ".", "", &t, e) < 0)
		return -1;

	struct work w = {
		shelf,
		t,
		errand,
		if_missing(errand->folder, template,
			   shelf_form_name(owner, name)),
		if_missing(errand->block, template, ROOT_BLOCK),
	};
	if (w.folder == NULL && w.block == NULL)
		return 0;
	if (owner->kind != OWNER_SUBORDINATE)
		return make_forms(&w, e);
	return subids_run(&(struct subids){owner->uid, owner->gid}, make_forms,
			  &w, e);
}
