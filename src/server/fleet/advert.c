#include "server/fleet/advert.h"

#include <errno.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "image/names.h"
#include "image/shelf.h"

/* Each set is an object, whose values are arrays as struct node_template. */
struct advert {
	const char *node, *tenant;
	json_t *found, *told;
};

/* A pin tells only of its digest, and there is one for each snapshot. */
static int note(void *arg, const struct label *l, UNUSED int folder,
		UNUSED struct err *e)
{
	const struct advert *a = arg;
	const char *tag = strcmp(l->name, NAME_OF_PINS) == 0 ? "" : l->tag;
	AUTO(freep)
	char *key =
		xasprintf("%s %s %s %s", a->tenant, l->name, tag, l->digest);

	if (strcmp(l->name, NAME_OF_STEPS) != 0)
		json_object_set_new(a->found, key,
				    json_pack("[ssss]", a->tenant, l->name, tag,
					      l->digest));
	return 0;
}

static int survey(struct advert *a, int home, struct err *e)
{
	AUTO(closep) int shelf = home_subfolder(home, SHELF, e);

	if (shelf < 0)
		return -1;

	AUTO(closedirp) DIR *tenants = dir_list(shelf, SHELF_NAMES);
	if (tenants == NULL && errno != ENOENT)
		return err_sys(e, "list the templates");
	while ((a->tenant = dir_next(tenants)) != NULL)
		if (names_each(shelf, a->tenant, &(struct label){0},
			       (struct name_visitor){note, a}, e) < 0)
			return -1;
	return 0;
}

static const char *text_at(const json_t *array, size_t index)
{
	return json_string_value(json_array_get(array, index));
}

static int set_each(struct db *db, const char *node, json_t *these,
		    const json_t *except, bool present, struct err *e)
{
	const char *key;
	json_t *v;

	json_object_foreach(these, key, v) {
		const struct node_template t = {text_at(v, 0), text_at(v, 1),
						text_at(v, 2), text_at(v, 3)};

		if (json_object_get(except, key) == NULL &&
		    node_template_set(db, node, &t, present, e) < 0)
			return -1;
	}
	return 0;
}

static int tell(struct db *db, void *arg, struct err *e)
{
	const struct advert *a = arg;

	if ((a->told == NULL
		     ? node_templates_clear(db, a->node, e)
		     : set_each(db, a->node, a->told, a->found, false, e)) < 0)
		return -1;
	return set_each(db, a->node, a->found, a->told, true, e);
}

int advert_refresh(const struct fleet *f, json_t **told, struct err *e)
{
	AUTO(json_freep) json_t *found = json_object();
	AUTO(json_freep) json_t *before = TAKE(*told);
	struct advert a = {f->self.name, NULL, found, before};

	if (survey(&a, f->server->settings->home.fd, e) < 0 ||
	    (!json_equal(found, before) &&
	     server_transact(f->server, true, tell, &a, e) < 0))
		return -1;
	*told = TAKE(found);
	return 0;
}
