#include "workspace/summary.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"

#define TEXT_MAX (4 * MIB)
#define PATH_SHOWN 400

static const struct {
	const char *counted, *label;
	size_t shown;
} outcomes[OUTCOMES] = {
	[OUTCOME_ADDED] = {"added", "added", 10},
	[OUTCOME_CHANGED] = {"changed", "changed", 20},
	[OUTCOME_DELETED] = {"deleted", "deleted", 20},
	[OUTCOME_GIT] = {"of git's own files", NULL, 0},
	[OUTCOME_CONFLICT] = {"in conflict", "conflict", 100},
	[OUTCOME_HELD] = {"held back", "held back", 20},
	[OUTCOME_FAILED] = {"failed", "failed", 20},
};

struct summary summary_new(void)
{
	struct summary s = {0};

	for (size_t i = 0; i < OUTCOMES; i++)
		s.lines[i] = buf_new(TEXT_MAX);
	return s;
}

void summary_fini(struct summary *s)
{
	for (size_t i = 0; i < OUTCOMES; i++)
		buf_fini(&s->lines[i]);
}

void summary_add(struct summary *s, enum outcome o, const char *path,
		 const char *remark)
{
	struct buf *out = &s->lines[o];

	if (s->counts[o]++ >= outcomes[o].shown)
		return;
	buf_printf(out, "  %-9s  ", outcomes[o].label);
	text_printable(out, slice_head(slice_str(path), PATH_SHOWN));
	if (remark != NULL) {
		buf_str(out, " (");
		text_printable(out, slice_str(remark));
		buf_u8(out, ')');
	}
	buf_u8(out, '\n');
}

void summary_say(const struct summary *s, const char *folder, const char *id)
{
	AUTO(buf_fini) struct buf text = buf_new(2 * TEXT_MAX);
	const char *separator = ": ";
	struct err ignored;

	buf_str(&text, "airlock: workspace ");
	text_printable(&text, slice_str(folder));
	for (size_t i = 0; i < OUTCOMES; i++)
		if (s->counts[i] > 0)
			buf_printf(&text, "%s%zu %s",
				   TAKE_LEAVING(separator, ", "), s->counts[i],
				   outcomes[i].counted);
	if (separator[0] == ':')
		return;
	buf_u8(&text, '\n');
	for (size_t i = 0; i < OUTCOMES; i++) {
		buf_put(&text, buf_slice(&s->lines[i]));
		if (outcomes[i].label != NULL &&
		    s->counts[i] > outcomes[i].shown)
			buf_printf(&text, "  %-9s  and %zu more\n",
				   outcomes[i].label,
				   s->counts[i] - outcomes[i].shown);
	}
	if (s->counts[OUTCOME_HELD] > 0)
		buf_printf(
			&text,
			"  to review what was held back: airlock workspace held %s\n",
			id);
	/* The changes have arrived, whether or not anyone reads this. */
	if (fd_write_all(STDERR_FILENO, buf_slice(&text), &ignored) < 0)
		return;
}
