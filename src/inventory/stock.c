#include "inventory/stock.h"

#include "base/mem.h"
#include "crypto/secret.h"
#include "inventory/listing.h"
#include "policy/stand_in.h"

#define STEM_MAX 60

int stock_load(struct stock *s, struct err *e)
{
	s->listing = buf_new(VAULT_ANSWER_MAX);
	if (imports_load(s->home, &s->imports, e) < 0)
		return -1;
	return vault_wait(&s->vault, VAULT_LIST, S(""), &s->listing, e);
}

void stock_fini(struct stock *s)
{
	buf_fini(&s->listing);
	imports_fini(&s->imports);
}

static bool is_stored(const struct stock *s, const char *name)
{
	struct reader r = rd_new(buf_slice(&s->listing));
	struct vault_listed row;

	while (vault_next_listed(&r, &row))
		if (slice_eq(row.name, slice_str(name)))
			return true;
	return false;
}

/* Names */

static struct finding *bearer_of(const struct findings *found, const char *name)
{
	for (struct finding *f = found->first; f != NULL; f = f->next)
		if (f->secret != NULL && strcmp(f->secret, name) == 0)
			return f;
	return NULL;
}

static const char *name_of_twin(const struct findings *found,
				const struct finding *of)
{
	for (const struct finding *f = found->first; f != NULL; f = f->next)
		if (f->secret != NULL && slice_eq(f->value, of->value))
			return f->secret;
	return NULL;
}

/* In lower case, with one hyphen for whatever is not a letter or a digit. */
static void put_words(struct buf *stem, struct slice text)
{
	bool apart = true;

	for (size_t i = 0; i < text.len && buf_len(stem) + 2 <= STEM_MAX; i++) {
		if (!ascii_is_alnum(text.ptr[i])) {
			apart = true;
			continue;
		}
		if (apart && buf_len(stem) > 0)
			buf_u8(stem, '-');
		buf_u8(stem, ascii_lower(text.ptr[i]));
		apart = false;
	}
}

static void put_stem(struct buf *stem, const struct finding *f)
{
	const char *config = strstr(f->file, "/.config/");
	struct slice key = slice_str(f->key);

	if (f->preset != NULL || f->host != NULL) {
		put_words(stem,
			  slice_str(f->preset != NULL ? f->preset : f->host));
		return;
	}
	if (config != NULL) {
		struct slice below = slice_str(config + strlen("/.config/"));

		put_words(stem, slice_cut(&below, '/'));
	}
	put_words(stem, slice_cut(&key, '#'));
}

static const char *free_name(const struct stock *s, struct findings *found,
			     const struct finding *f)
{
	char room[STEM_MAX], checked[VAULT_NAME_LEN + 1];
	struct buf stem = buf_over(room, sizeof(room));
	struct err ignored;

	put_stem(&stem, f);
	if (vault_secret_name_parse(buf_slice(&stem), checked, &ignored) < 0 ||
	    strcmp(checked, "all") == 0)
		memcpy(checked, "secret", sizeof("secret"));
	for (unsigned n = 1;; n++) {
		AUTO(freep)
		char *name = n > 1 ? xasprintf("%s-%u", checked, n)
				   : xstrdup(checked);

		if (bearer_of(found, name) == NULL && !is_stored(s, name))
			return arena_str(&found->arena, slice_str(name));
	}
}

void stock_name(const struct stock *s, struct findings *found)
{
	for (struct finding *f = found->first; f != NULL; f = f->next) {
		const char *name = imports_find(&s->imports, f->file, f->key);

		if (f->kind != FOUND_VALUE || name == NULL ||
		    !is_stored(s, name))
			continue;
		const struct finding *other = bearer_of(found, name);

		f->imported = other == NULL || slice_eq(other->value, f->value);
		f->secret = f->imported ? name : NULL;
	}
	for (struct finding *f = found->first; f != NULL; f = f->next) {
		if (f->kind != FOUND_VALUE || f->secret != NULL)
			continue;
		f->secret = name_of_twin(found, f);
		if (f->secret == NULL)
			f->secret = free_name(s, found, f);
	}
}

/* Importing */

/* No error quotes a choice: it may be a value, typed in the wrong place. */
static int pick(const struct findings *found, struct slice wanted,
		struct finding **out, struct err *e)
{
	AUTO(freep) char *name = slice_dup(wanted);
	bool is_unfit = false;

	*out = bearer_of(found, name);
	if (*out != NULL)
		return 0;
	for (struct finding *f = found->first; f != NULL; f = f->next) {
		if (strcmp(f->key, name) != 0)
			continue;
		is_unfit |= f->secret == NULL;
		if (f->secret == NULL)
			continue;
		if (*out != NULL && strcmp((*out)->secret, f->secret) != 0)
			return err_set(
				e, ERR_INVALID,
				"%s has different values; choose %s or %s",
				f->key, (*out)->secret, f->secret);
		*out = f;
	}
	if (*out != NULL)
		return 0;
	return err_set(
		e, ERR_NOT_FOUND, "%s",
		is_unfit
			? "that one cannot be imported; `airlock inventory` says what replaces it"
			: "nothing has that name; `airlock inventory` lists them");
}

static int rename_secret(const struct stock *s, struct findings *found,
			 const char *old, struct slice given, struct err *e)
{
	char name[VAULT_NAME_LEN + 1];

	if (vault_secret_name_parse(given, name, e) < 0)
		return -1;
	if (strcmp(name, old) == 0)
		return 0;
	if (is_stored(s, name) || bearer_of(found, name) != NULL)
		return err_set(e, ERR_INVALID, "another secret has the name %s",
			       name);
	for (struct finding *f; (f = bearer_of(found, old)) != NULL;)
		f->secret = arena_str(&found->arena, given);
	return 0;
}

static int choose(const struct stock *s, struct findings *found,
		  const char *choice, struct err *e)
{
	struct slice name = slice_str(choice), wanted = slice_cut(&name, '=');
	struct finding *f = NULL;

	if (strcmp(choice, "all") == 0) {
		for (f = found->first; f != NULL; f = f->next)
			f->chosen = f->secret != NULL;
		return 0;
	}
	if (pick(found, wanted, &f, e) < 0)
		return -1;
	f->chosen = true;
	return strchr(choice, '=') != NULL
		       ? rename_secret(s, found, f->secret, name, e)
		       : 0;
}

static int store(struct stock *s, const struct finding *f, bool is_new,
		 struct err *e)
{
	AUTO(buf_fini) struct buf fields = buf_new_wiped(VAULT_REQUEST_MAX);

	if (is_new)
		buf_be32(&fields, UINT32_MAX);
	buf_str8(&fields, slice_str(f->secret));
	buf_str8(&fields, S(""));
	buf_str32(&fields, f->value);
	/* A preset sends its secret to several hosts. */
	if (is_new && f->host != NULL && f->preset == NULL)
		REQUIRE(vault_put_host(&fields, slice_str(f->host)));
	if (fields.bad || f->value.len > SECRET_LEN_MAX)
		return err_set(e, ERR_LIMIT, "it is over %zu bytes",
			       SECRET_LEN_MAX);
	return vault_wait(&s->vault, is_new ? VAULT_CREATE : VAULT_ROTATE,
			  buf_slice(&fields), NULL, e);
}

static int import(struct stock *s, struct findings *found,
		  const struct finding *chosen, struct buf *report,
		  struct err *e)
{
	const char *name = chosen->secret;
	bool is_new = !is_stored(s, name);

	if (store(s, chosen, is_new, e) < 0)
		return err_wrap(e, "import %s", name);
	if (is_new) /* a secret of that name may have been removed */
		imports_forget(&s->imports, name);
	for (struct finding *f = found->first; f != NULL; f = f->next) {
		if (f->secret == NULL || strcmp(f->secret, name) != 0)
			continue;
		f->chosen = false;
		imports_put(&s->imports, &(struct import){.secret = name,
							  .file = f->file,
							  .key = f->key});
	}
	buf_printf(report, "%s %s; its stand-in is " STAND_IN_PREFIX "%s\n",
		   is_new ? "Imported" : "Updated", name, name);
	listing_next_step(found, chosen, s->folder, report);
	return imports_save(s->home, &s->imports, e);
}

int stock_import(struct stock *s, struct findings *found,
		 struct cli_list choices, struct buf *report, struct err *e)
{
	for (size_t i = 0; i < choices.count; i++)
		if (choose(s, found, choices.items[i], e) < 0)
			return err_wrap(e, "--import number %zu", i + 1);
	for (const struct finding *f = found->first; f != NULL; f = f->next)
		if (f->chosen && import(s, found, f, report, e) < 0)
			return -1;
	return 0;
}
