#include "image/template.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "image/names.h"
#include "image/shelf.h"

#define TAGS_SHOWN_BYTES 200

static int on_other_tag(void *arg, const struct label *found, UNUSED int folder,
			UNUSED struct err *e)
{
	struct buf *tags = arg;

	if (buf_len(tags) > TAGS_SHOWN_BYTES) {
		buf_str(tags, ", ...");
		return 1;
	}
	buf_printf(tags, "%s%s", buf_len(tags) > 0 ? ", " : "", found->tag);
	return 0;
}

static bool has_recipe(const struct label *l)
{
	return (strcmp(l->name, TEMPLATE_BASE) == 0 ||
		strcmp(l->name, TEMPLATE_INTERPRETER) == 0) &&
	       strcmp(l->tag, "latest") == 0 && l->digest[0] == '\0';
}

static int not_found(int shelf, const char *tenant, const char *name,
		     const struct label *wanted, struct err *e)
{
	AUTO(buf_fini) struct buf tags = buf_new(KIB);
	struct label any_tag = {0};

	memcpy(any_tag.name, wanted->name, sizeof(any_tag.name));
	if (any_tag.name[0] != '\0' &&
	    names_each(shelf, tenant, &any_tag,
		       (struct name_visitor){on_other_tag, &tags}, e) < 0)
		return -1;
	if (has_recipe(wanted))
		return err_set(
			e, ERR_NOT_FOUND,
			"no template \"%s\"; make it with `airlock template build %s`",
			name, name);
	if (buf_len(&tags) > 0)
		return err_set(
			e, ERR_NOT_FOUND,
			"no template \"%s\"; the tags of that name are: %.*s",
			name, SLICE_FMT(buf_slice(&tags)));
	return err_set(
		e, ERR_NOT_FOUND,
		"no template \"%s\"; `airlock template list` shows those there are",
		name);
}

static int on_match(void *arg, const struct label *found, UNUSED int folder,
		    struct err *e)
{
	char *digest = arg;

	if (digest[0] != '\0' && strcmp(digest, found->digest) != 0)
		return err_set(e, ERR_INVALID,
			       "that could be template %s or %s", digest,
			       found->digest);
	memcpy(digest, found->digest, DIGEST_SIZE);
	return 0;
}

int template_open(const struct home *home, const char *tenant, const char *name,
		  struct template **out, struct err *e)
{
	char digest[DIGEST_SIZE] = "";
	struct label wanted;

	*out = NULL;
	if (name == NULL || strcmp(name, TEMPLATE_HOST) == 0)
		return 0;
	if (label_parse(name, &wanted, e) < 0)
		return -1;
	label_complete(&wanted);

	AUTO(closep) int shelf = home_subfolder(home->fd, SHELF, e);
	if (shelf < 0 ||
	    names_each(shelf, tenant, &wanted,
		       (struct name_visitor){on_match, digest}, e) < 0)
		return -1;
	return digest[0] != '\0' ? shelf_open(shelf, digest, out, e)
				 : not_found(shelf, tenant, name, &wanted, e);
}

void template_free(struct template *t)
{
	if (t == NULL)
		return;
	closep(&t->fd);
	arena_fini(&t->arena);
	free(t);
}

int template_find_user(const struct template *t, const char *user, uid_t *uid,
		       gid_t *gid, struct err *e)
{
	AUTO(buf_fini) struct buf passwd = buf_new(2 * PASSWD_MAX);
	struct slice wanted = slice_str(user != NULL ? user : "user");
	uint64_t number = 0, id = 0, group = 0;
	bool numeric = slice_to_u64(wanted, UINT32_MAX, &number);

	if (file_read(t->fd, ROOT_PASSWD, &passwd, e) < 0)
		return err_wrap(e, "template %s", t->digest);
	for (struct slice rest = buf_slice(&passwd); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '\n');
		struct slice name = slice_cut(&line, ':');

		slice_cut(&line, ':');
		if (slice_to_u64(slice_cut(&line, ':'), UINT32_MAX - 1, &id) &&
		    slice_to_u64(slice_cut(&line, ':'), UINT32_MAX - 1,
				 &group) &&
		    (numeric ? id == number : slice_eq(name, wanted))) {
			*uid = (uid_t)id;
			*gid = (gid_t)group;
			return 0;
		}
	}
	return err_set(e, ERR_NOT_FOUND, "the template has no user \"%.*s\"",
		       SLICE_FMT(wanted));
}

/* Its layers were held to limits when it was made. */
static int open_form(const struct template *t, const char *name, int flags,
		     struct errand errand, struct err *e)
{
	int fd = openat(t->fd, name, flags);

	if (fd < 0 && errno == ENOENT) {
		AUTO(closep) int shelf = shelf_of(t, e);

		errand.kind = ERRAND_DERIVE;
		errand.max_bytes = errand.max_files = UINT64_MAX;
		if (shelf < 0 || shelf_errand(&errand, shelf, t->fd, e) < 0)
			return err_wrap(e, "template %s", t->digest);
		fd = openat(t->fd, name, flags);
	}
	return fd < 0 ? err_sys(e, "template %s: %s", t->digest, name) : fd;
}

int template_block(const struct template *t, struct err *e)
{
	struct errand errand = {.block = true,
				.owner = {OWNER_ONE, geteuid(), getegid()}};

	return open_form(t, ROOT_BLOCK, O_RDONLY | O_CLOEXEC, errand, e);
}

int template_folder(const struct template *t,
		    const struct template_owner *owner, struct err *e)
{
	char name[FORM_NAME_SIZE];

	return open_form(t, shelf_form_name(owner, name), O_PATH | DIR_OPEN,
			 (struct errand){.folder = true, .owner = *owner}, e);
}

struct listing {
	int shelf;
	struct template_info *items;
	size_t count;
};

/* False if the template has just been removed. */
static bool read_size(int shelf, struct template_info *info)
{
	AUTO(freep)
	char *path = xasprintf(SHELF_ROOTS "/%s", digest_hex(info->digest));
	AUTO(closep) int root = openat(shelf, path, DIR_OPEN);
	AUTO(buf_fini) struct buf size = buf_new(KIB);
	struct err ignored;

	if (root < 0 || file_read(root, ROOT_SIZE, &size, &ignored) < 0)
		return false;
	return slice_to_u64(slice_trim(buf_slice(&size)), UINT64_MAX,
			    &info->size_bytes);
}

static int on_listed(void *arg, const struct label *found, int folder,
		     UNUSED struct err *e)
{
	struct listing *l = arg;
	struct template_info info = {0};
	struct stat link;

	memcpy(info.name, found->name, sizeof(info.name));
	memcpy(info.tag, found->tag, sizeof(info.tag));
	memcpy(info.digest, found->digest, sizeof(info.digest));
	if (strcmp(found->name, NAME_OF_STEPS) == 0 ||
	    strcmp(found->name, NAME_OF_PINS) == 0 ||
	    fstatat(folder, found->tag, &link, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !read_size(l->shelf, &info))
		return 0;
	info.built = info.named = link.st_mtime;
	l->items = xreallocarray(l->items, l->count + 1, sizeof(info));
	l->items[l->count++] = info;
	return 0;
}

static int by_name(const void *left, const void *right)
{
	const struct template_info *a = left, *b = right;
	int order = strcmp(a->name, b->name);

	return order != 0 ? order : strcmp(a->tag, b->tag);
}

static int by_digest_and_age(const void *left, const void *right)
{
	const struct template_info *a = left, *b = right;
	int order = strcmp(a->digest, b->digest);

	return order != 0 ? order
			  : (a->named > b->named) - (a->named < b->named);
}

/* The times of the content itself would tell of other tenants. */
static void date_and_sort(struct template_info *items, size_t count)
{
	qsort(items, count, sizeof(*items), by_digest_and_age);
	for (size_t i = 1; i < count; i++)
		if (strcmp(items[i].digest, items[i - 1].digest) == 0)
			items[i].built = items[i - 1].built;
	qsort(items, count, sizeof(*items), by_name);
}

int template_list(const struct home *home, const char *tenant,
		  struct template_info **out, size_t *count, struct err *e)
{
	AUTO(closep) int shelf = home_subfolder(home->fd, SHELF, e);
	struct listing l = {.shelf = shelf};

	if (shelf < 0 ||
	    names_each(shelf, tenant, &(struct label){0},
		       (struct name_visitor){on_listed, &l}, e) < 0) {
		free(l.items);
		return -1;
	}
	if (l.count > 0)
		date_and_sort(l.items, l.count);
	*out = l.items;
	*count = l.count;
	return 0;
}

static int on_unpinned(UNUSED void *arg, const struct label *found, int folder,
		       struct err *e)
{
	if (unlinkat(folder, found->tag, 0) < 0 && errno != ENOENT)
		return err_sys(e, "remove the pin %s", found->tag);
	return 0;
}

static int on_removed(void *arg, const struct label *found, int folder,
		      struct err *e)
{
	if (strcmp(found->name, NAME_OF_PINS) == 0)
		return 0;
	if (unlinkat(folder, found->tag, 0) < 0 && errno != ENOENT)
		return err_sys(e, "remove %s:%s", found->name, found->tag);
	*(bool *)arg = true;
	return 0;
}

int template_remove(const struct home *home, const char *tenant,
		    const char *name, struct err *e)
{
	AUTO(closep) int shelf = home_subfolder(home->fd, SHELF, e);
	struct label wanted;
	bool removed = false;

	if (strcmp(name, TEMPLATE_HOST) == 0)
		return err_set(e, ERR_INVALID,
			       "the template \"" TEMPLATE_HOST
			       "\" is built in");
	if (shelf < 0 || label_parse(name, &wanted, e) < 0 ||
	    names_each(shelf, tenant, &wanted,
		       (struct name_visitor){on_removed, &removed}, e) < 0)
		return -1;
	return removed ? 0 : not_found(shelf, tenant, name, &wanted, e);
}

int template_tag(const struct home *home, const char *tenant,
		 const struct template *t, const char *name, struct err *e)
{
	AUTO(closep) int shelf = home_subfolder(home->fd, SHELF, e);
	struct label l;

	if (shelf < 0 || label_parse_new(name, &l, e) < 0)
		return -1;
	memcpy(l.digest, t->digest, DIGEST_SIZE);
	return names_set(shelf, tenant, &l, e);
}

static int label_pin(const char *pin, struct label *out, struct err *e)
{
	AUTO(freep) char *text = xasprintf("pin:%s", pin);

	if (strpbrk(pin, "/@") != NULL || label_parse(text, out, e) < 0)
		return err_set(e, ERR_INVALID, "\"%.200s\" cannot be a pin",
			       pin);
	snprintf(out->name, sizeof(out->name), NAME_OF_PINS);
	return 0;
}

int template_pin(const struct home *home, const char *tenant,
		 const char *digest, const char *pin, struct err *e)
{
	AUTO(closep) int shelf = home_subfolder(home->fd, SHELF, e);
	AUTO(template_freep) struct template *held = NULL;
	struct label l;

	if (!digest_is_valid(digest))
		return err_set(e, ERR_INVALID, "only a digest can be pinned");
	if (shelf < 0 || label_pin(pin, &l, e) < 0 ||
	    shelf_open(shelf, digest, &held, e) < 0)
		return -1;
	memcpy(l.digest, digest, DIGEST_SIZE);
	return names_set(shelf, tenant, &l, e);
}

int template_unpin(const struct home *home, const char *tenant, const char *pin,
		   struct err *e)
{
	AUTO(closep) int shelf = home_subfolder(home->fd, SHELF, e);
	struct label l;

	if (shelf < 0 || label_pin(pin, &l, e) < 0)
		return -1;
	return names_each(shelf, tenant, &l, (struct name_visitor){on_unpinned},
			  e);
}

int template_collect(const struct home *home, struct err *e)
{
	AUTO(closep) int shelf = home_subfolder(home->fd, SHELF, e);

	if (shelf < 0)
		return -1;
	return shelf_errand(&(struct errand){.kind = ERRAND_COLLECT}, shelf,
			    SPAWN_NULL, e);
}
