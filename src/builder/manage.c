/* airlock template list, rm and prune */
#include <inttypes.h>

#include "base/fd.h"
#include "base/mem.h"
#include "builder/collect.h"
#include "builder/commands.h"
#include "builder/draft.h"
#include "image/shelf.h"

#define LISTING_MAX (64 * MIB)
#define SHOWN_DIGEST_LEN (int)(sizeof(DIGEST_PREFIX) - 1 + 12)
#define TIME_SIZE sizeof("1970-01-01T00:00:00Z")

static const char *format_time(time_t when, char out[static TIME_SIZE])
{
	struct tm tm;

	if (gmtime_r(&when, &tm) == NULL ||
	    strftime(out, TIME_SIZE, "%FT%TZ", &tm) == 0)
		out[0] = '\0';
	return out;
}

/* Names and tags hold nothing that needs quoting. */
static void write_json(struct buf *out, const struct template_info *t)
{
	char built[TIME_SIZE], named[TIME_SIZE];

	buf_printf(
		out,
		"{\"name\":\"%s\",\"tag\":\"%s\",\"digest\":\"%s\",\"size_bytes\":%" PRIu64
		",\"built_at\":\"%s\",\"named_at\":\"%s\"}\n",
		t->name, t->tag, t->digest, t->size_bytes,
		format_time(t->built, built), format_time(t->named, named));
}

static size_t name_len(const struct template_info *t)
{
	return strlen(t->name) + 1 + strlen(t->tag);
}

static void write_row(struct buf *out, const struct template_info *t,
		      size_t width)
{
	char built[TIME_SIZE];

	buf_printf(out, "%s:%s%*s  %.*s  %8.1fM  %s\n", t->name, t->tag,
		   (int)(width - name_len(t)), "", SHOWN_DIGEST_LEN, t->digest,
		   (double)t->size_bytes / MIB, format_time(t->built, built));
}

static int list(const struct cli_args *args, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(freep) struct template_info *all = NULL;
	AUTO(buf_fini) struct buf text = buf_new(LISTING_MAX);
	size_t count = 0, width = 0;

	if (home_open(&home, e) < 0 ||
	    template_list(&home, cli_value(args, "tenant"), &all, &count, e) <
		    0)
		return -1;
	for (size_t i = 0; i < count; i++)
		width = MAX(width, name_len(&all[i]));
	for (size_t i = 0; i < count; i++)
		if (cli_flag(args, "json"))
			write_json(&text, &all[i]);
		else
			write_row(&text, &all[i], width);
	return cli_print(&text, e);
}

const struct cli_command template_list_command = {
	.name = "template list",
	.summary = "List the templates",
	.details =
		"A line for each tag: its digest, the size of its files, and when it was made.",
	.options =
		(const struct cli_option[]){
			{"json", NULL, "one JSON object a line"},
			DRAFT_TENANT_OPTION,
			{0},
		},
	.run = list,
};

static int rm(const struct cli_args *args, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};

	if (home_open(&home, e) < 0)
		return -1;
	for (size_t i = 0; i < args->operands.count; i++)
		if (template_remove(&home, cli_value(args, "tenant"),
				    args->operands.items[i], e) < 0)
			return -1;
	return template_collect(&home, e);
}

const struct cli_command template_rm_command = {
	.name = "template rm",
	.operands = "NAME[:TAG]...",
	.summary = "Remove templates",
	.details =
		"A name with no tag stands for all its tags, and a digest for all its names.\n"
		"Sandboxes that use a template run on; `template prune` then frees its room.",
	.options = (const struct cli_option[]){DRAFT_TENANT_OPTION, {0}},
	.min_operands = 1,
	.max_operands = CLI_UNLIMITED,
	.run = rm,
};

static int prune(UNUSED const struct cli_args *args, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(buf_fini) struct buf line = buf_new(KIB);
	size_t count = 0;

	if (home_open(&home, e) < 0)
		return -1;

	AUTO(closep) int shelf = home_subfolder(home.fd, SHELF, e);
	if (shelf < 0 || collect_forget_steps(shelf, e) < 0 ||
	    collect(shelf, &count, e) < 0)
		return -1;
	buf_printf(&line, "removed %zu unused template%s\n", count,
		   count == 1 ? "" : "s");
	return cli_print(&line, e);
}

const struct cli_command template_prune_command = {
	.name = "template prune",
	.summary = "Free the room of unused templates and cached build steps",
	.details =
		"For all tenants. What a name, a sandbox, a pull or a build holds is kept.",
	.run = prune,
};
