#include "server/volumes/mounts.h"

#include "base/mem.h"
#include "runtime/choice.h"
#include "runtime/path.h"
#include "runtime/volume.h"
#include "server/e2b/view.h"
#include "server/field.h"
#include "store/volumes.h"

#define PATH_LEN_MAX 1024

static const char *member(const json_t *mount, const char *name)
{
	return json_string_value(json_object_get(mount, name));
}

static bool overlap(const char *a, const char *b)
{
	return path_below(a, b) != NULL || path_below(b, a) != NULL;
}

static int check_path(struct call *c, const char *path, const json_t *others)
{
	static const char *const reserved[] = {
		"/dev",	 "/etc/airlock", "/etc/ssl/certs",
		"/proc", "/run/airlock", "/sys",
	};

	for (size_t i = 0; i < ARRAY_LEN(reserved); i++)
		if (overlap(path, reserved[i]))
			return call_fail(
				c, API_INVALID,
				"cannot mount a volume at %s: the sandbox needs its own %s",
				path, reserved[i]);
	for (size_t i = 0; i < json_array_size(others); i++) {
		const char *other = member(json_array_get(others, i), "path");

		if (overlap(path, other))
			return call_fail(
				c, API_INVALID,
				"cannot mount volumes at both %s and %s", other,
				path);
	}
	return 0;
}

static const json_t *find(const json_t *mounts, const char *id)
{
	for (size_t i = 0; i < json_array_size(mounts); i++)
		if (slice_eq(slice_str(member(json_array_get(mounts, i), "id")),
			     slice_str(id)))
			return json_array_get(mounts, i);
	return NULL;
}

static int read_mount(struct call *c, json_t *asked, json_t *mounts)
{
	const char *name = NULL, *given = NULL;
	struct volume_row *volume = NULL;
	char path[PATH_MAX];

	if (!json_is_object(asked))
		return call_fail(
			c, API_SHAPE,
			"each of volumeMounts must have a name and a path");
	if (e2b_only(c, asked, "volumeMounts.", "name path") < 0 ||
	    field_string(
		    c, FIELD("volumeMounts.name", true, 1, PATH_LEN_MAX, asked),
		    &name) < 0 ||
	    field_string(
		    c, FIELD("volumeMounts.path", true, 1, PATH_LEN_MAX, asked),
		    &given) < 0 ||
	    volume_row_named(c->db, c->principal.tenant, name, &c->arena,
			     &volume, &c->error) < 0)
		return -1;
	if (volume == NULL)
		return call_fail(c, API_NOT_FOUND,
				 "there is no volume named %s", name);
	if (!path_normalise(given, path))
		return call_fail(
			c, API_INVALID,
			"cannot mount a volume at %s: give an absolute path with no \"..\"",
			given);
	if (find(mounts, volume->id) != NULL)
		return call_fail(
			c, API_INVALID,
			"volume %s can be mounted only once in a sandbox",
			name);
	if (check_path(c, path, mounts) < 0)
		return -1;
	json_array_append_new(mounts, json_pack("{ss ss ss}", "id", volume->id,
						"name", name, "path", path));
	return 0;
}

int volumes_read_mounts(struct call *c, struct sandbox_row *wish)
{
	AUTO(json_freep) json_t *mounts = json_array();
	json_t *asked = NULL;

	if (field_array(c, FIELD("volumeMounts", false, 0, VOLUME_MOUNTS_MAX),
			&asked) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(asked); i++)
		if (read_mount(c, json_array_get(asked, i), mounts) < 0)
			return -1;
	if (json_array_size(mounts) > 0)
		wish->volumes = json_keep(&c->arena, mounts);
	return 0;
}

bool volumes_are_copied_by(const struct sandbox_row *row)
{
	return row->volumes != NULL &&
	       runtime_rank(row->runtime) > runtime_rank("namespace");
}

/* Where "auto" has yet to choose for both, the volume's lock decides. */
static int admit_one(struct call *c, const struct sandbox_row *row,
		     const char *id)
{
	struct volume_row *volume = NULL;
	struct sandbox_row *holder = NULL;

	if (volume_row_get(c->db, id, &c->arena, &volume, &c->error) < 0)
		return -1;
	if (volume == NULL)
		return call_fail(c, API_NOT_FOUND, "volume %s has been deleted",
				 id);
	if (volume_holder(c->db, volume, row->id, &c->arena, &holder,
			  &c->error) < 0)
		return -1;
	if (holder != NULL &&
	    (volumes_are_copied_by(row) || volumes_are_copied_by(holder)))
		return call_fail(
			c, API_CONFLICT,
			"volume %s is mounted in sandbox %s, and a microVM must have a volume to itself",
			volume->name, e2b_id(c, holder->id));
	return 0;
}

int volumes_admit(struct call *c, const struct sandbox_row *row)
{
	AUTO(json_freep) json_t *mounts = json_stored(row->volumes);

	for (size_t i = 0; i < json_array_size(mounts); i++)
		if (admit_one(c, row, member(json_array_get(mounts, i), "id")) <
		    0)
			return -1;
	return 0;
}

const char *volumes_path_in(const struct sandbox_row *row, const char *id,
			    struct arena *a)
{
	AUTO(json_freep) json_t *mounts = json_stored(row->volumes);
	const char *path = member(find(mounts, id), "path");

	return path != NULL ? arena_str(a, slice_str(path)) : NULL;
}

json_t *volumes_describe_mounts(const struct sandbox_row *row)
{
	json_t *mounts =
		json_stored(row->volumes != NULL ? row->volumes : "[]");

	for (size_t i = 0; i < json_array_size(mounts); i++)
		json_object_del(json_array_get(mounts, i), "id");
	return mounts;
}

void volumes_add_to_spec(const struct sandbox_row *row, struct spec *spec)
{
	AUTO(json_freep) json_t *mounts = json_stored(row->volumes);

	for (size_t i = 0; i < json_array_size(mounts); i++) {
		const json_t *mount = json_array_get(mounts, i);
		AUTO(freep)
		char *text = xasprintf("%s:%s", member(mount, "id"),
				       member(mount, "path"));

		strings_add(&spec->volumes, &spec->arena, slice_str(text));
	}
}
