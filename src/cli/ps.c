/* airlock ps */
#include <time.h>

#include "audit/log.h"
#include "base/home.h"
#include "base/text.h"
#include "cli/commands.h"
#include "sandbox/folder.h"

#define LISTING_MAX (16 * MIB)

/* A log opens with "sandbox ID runs ...". Reading stops there. */
static int on_first_record(void *arg, const struct audit_record *r,
			   struct err *e)
{
	struct buf *out = arg;
	struct slice what = r->reason;
	time_t second = (time_t)(r->time_ms / 1000);
	char started[sizeof("1970-01-01T00:00:00Z")];
	struct tm tm;

	if (slice_eq(slice_cut(&what, ' '), S("sandbox")) &&
	    gmtime_r(&second, &tm) != NULL &&
	    strftime(started, sizeof(started), "%FT%TZ", &tm) > 0) {
		slice_cut(&what, ' ');
		buf_printf(out, "  %s  ", started);
		text_printable(out, what);
	}
	return err_set(e, ERR_LIMIT, "one record is enough");
}

/* A sandbox whose log cannot be read is listed by its id alone. */
static void write_row(void *arg, const struct folder *f)
{
	struct buf *out = arg;
	struct err ignored;

	buf_str(out, f->id);
	UNUSED int stopped =
		audit_log_read(f->fd, on_first_record, out, &ignored);
	buf_u8(out, '\n');
}

static int ps(UNUSED const struct cli_args *args, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(buf_fini) struct buf text = buf_new(LISTING_MAX);

	if (home_open(&home, e) < 0)
		return -1;
	folder_each_running(home.fd, write_row, &text);
	return cli_print(&text, e);
}

const struct cli_command ps_command = {
	.name = "ps",
	.summary = "List the running sandboxes",
	.details =
		"A line for each, in no order: its id, when it started, and what it runs.",
	.run = ps,
};
