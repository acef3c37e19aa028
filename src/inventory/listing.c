#include "inventory/listing.h"

#include "base/mem.h"
#include "base/text.h"
#include "policy/stand_in.h"
#include "runtime/path.h"

#define CELL_MAX (32 * KIB)
#define COLUMN_MAX 40

static const struct {
	const char *name, *remedy;
} kinds[FOUND_KINDS] = {
	[FOUND_VALUE] = {"value", "a credential rule"},
	[FOUND_COMMENTED] = {"commented", "nothing: it is commented out"},
	[FOUND_DERIVED] = {"derived",
			   "airlock secret set, with its full value"},
	[FOUND_AWS_PART] = {"aws_part", "--with aws, as part of the key"},
	[FOUND_DATABASE] = {"database", "airlock postgres add"},
	[FOUND_PRIVATE_KEY] = {"private_key",
			       "a token, or a client_certificate rule"},
	[FOUND_WEBHOOK] = {"webhook",
			   "a token: no rule puts a secret in a path"},
	[FOUND_HELPER] =
		{"git_helper",
		 "airlock secret set --from command:..., and a rule with basic_user"},
	[FOUND_UNREAD] =
		{"unread",
		 "unknown: it is too large, is not text or cannot be opened"},
};

/* Whether a trial on this folder would have a stand-in in its place. */
static bool is_in_trial(const struct finding *f, const char *folder)
{
	return f->file[0] == '\0' || path_below(f->file, folder) != NULL;
}

static void put_remedy(struct buf *out, const struct finding *f,
		       const char *folder)
{
	if (f->kind == FOUND_HELPER && strstr(f->key, "gh auth") != NULL)
		buf_str(out,
			"--with github, after airlock secret set github --from 'command:gh auth token'");
	else if (f->kind != FOUND_VALUE)
		buf_str(out, kinds[f->kind].remedy);
	else if (f->preset == NULL && f->host == NULL)
		buf_printf(out, "%s%s", kinds[f->kind].remedy,
			   is_in_trial(f, folder)
				   ? ", which run --learn proposes"
				   : "");
	else if (f->preset == NULL)
		buf_printf(out, "a credential rule for %s", f->host);
	else if (strcmp(f->preset, f->secret) == 0)
		buf_printf(out, "--with %s", f->preset);
	else
		buf_printf(out, "a rule like that of --with %s", f->preset);
}

enum column {
	PLACE,
	KEY,
	SECRET,
	REMEDY,
	COLUMNS
};

static void put_place(struct buf *out, const struct finding *f,
		      const char *folder)
{
	const char *home = getenv("HOME"), *near = path_below(f->file, folder);
	const char *own = home != NULL && home[0] == '/'
				  ? path_below(f->file, home)
				  : NULL;

	if (f->file[0] == '\0') {
		buf_str(out, "environment");
		return;
	}
	buf_str(out, near == NULL && own != NULL ? "~/" : "");
	text_printable(out, slice_str(near != NULL  ? near
				      : own != NULL ? own
						    : f->file));
	if (f->line > 0)
		buf_printf(out, ":%u", f->line);
}

/* The title, if f is NULL. */
static void put_cell(struct buf *out, const struct finding *f, enum column c,
		     const char *folder)
{
	static const char *const titles[] = {"WHERE", "KEY", "SECRET",
					     "REPLACE WITH"};

	if (f == NULL)
		buf_str(out, titles[c]);
	else if (c == PLACE)
		put_place(out, f, folder);
	else if (c == KEY)
		text_printable(out, slice_str(f->key));
	else if (c == SECRET)
		buf_printf(out, "%s%s", f->secret != NULL ? f->secret : "-",
			   f->imported ? " (imported)" : "");
	else
		put_remedy(out, f, folder);
}

/* Widens the columns to fit, and writes the row unless out is NULL. */
static void put_row(struct buf *out, const struct finding *f,
		    const char *folder, size_t widths[static COLUMNS])
{
	for (enum column c = 0; c < COLUMNS; c++) {
		AUTO(buf_fini) struct buf cell = buf_new(CELL_MAX);

		put_cell(&cell, f, c, folder);
		widths[c] = MAX(widths[c], MIN(buf_len(&cell), COLUMN_MAX));
		if (out != NULL)
			buf_printf(out, "%-*.*s%s",
				   c == REMEDY ? 0 : (int)widths[c],
				   SLICE_FMT(buf_slice(&cell)),
				   c == REMEDY ? "\n" : "  ");
	}
}

void listing_text(const struct findings *found, const char *folder,
		  struct buf *out)
{
	size_t widths[COLUMNS] = {0};

	if (found->count == 0) {
		buf_str(out, "No secrets were found.\n");
		return;
	}
	for (const struct finding *f = found->first; f != NULL; f = f->next)
		put_row(NULL, f, folder, widths);
	put_row(out, NULL, folder, widths);
	for (const struct finding *f = found->first; f != NULL; f = f->next)
		put_row(out, f, folder, widths);
}

void listing_next_step(const struct findings *found, const struct finding *of,
		       const char *folder, struct buf *out)
{
	bool is_aws = of->preset != NULL && strcmp(of->preset, "aws") == 0;

	/* An AWS key signs a request, and is not in it. */
	for (const struct finding *f = found->first; !is_aws && f != NULL;
	     f = f->next)
		if (f->secret != NULL && strcmp(f->secret, of->secret) == 0 &&
		    is_in_trial(f, folder))
			return;
	buf_str(out, "  run --learn will not propose its rule; use ");
	put_remedy(out, of, folder);
	buf_u8(out, '\n');
}

static void put_member(struct buf *out, const char *name, struct slice text)
{
	if (text.len == 0)
		return;
	buf_printf(out, ",\"%s\":", name);
	text_json(out, text);
}

void listing_json(const struct findings *found, const char *folder,
		  struct buf *out)
{
	for (const struct finding *f = found->first; f != NULL; f = f->next) {
		AUTO(buf_fini) struct buf remedy = buf_new(CELL_MAX);

		put_remedy(&remedy, f, folder);
		buf_printf(out, "{\"v\":1,\"kind\":\"%s\"",
			   kinds[f->kind].name);
		put_member(out, "file", slice_str(f->file));
		if (f->line > 0)
			buf_printf(out, ",\"line\":%u", f->line);
		put_member(out, "key", slice_str(f->key));
		put_member(out, "host", slice_str(f->host));
		put_member(out, "preset", slice_str(f->preset));
		put_member(out, "secret", slice_str(f->secret));
		if (f->imported)
			buf_printf(out,
				   ",\"stand_in\":\"" STAND_IN_PREFIX "%s\"",
				   f->secret);
		put_member(out, "replace_with", buf_slice(&remedy));
		buf_str(out, "}\n");
	}
}
