/* The journal of changed files: the services that start, ask and stop it. */
#include <unistd.h>

#include "base/fd.h"
#include "guest/services/call.h"
#include "guest/services/lodger.h"

#define NAME "journal-1"

static const struct lodger_question stop = {.stop = true};

static void put_disabled(struct buf *out)
{
	uint8_t room[sizeof(struct journal_state)];
	struct buf body = buf_over(room, sizeof(room));

	journal_state_put(&body, &(struct journal_state){0});
	record_put(out, RECORD_JOURNAL, buf_slice(&body));
}

static int report(struct tree *t, struct changes_query q, struct buf *out,
		  UNUSED struct err *e)
{
	changes_report(CONTAINER_OF(t, struct changes, tree), q, out);
	return 0;
}

static int ask_and_say(struct lodger_question q, struct err *e)
{
	AUTO(buf_fini) struct buf out = buf_new(LODGER_REPORT_MAX);

	if (lodger_ask(NAME, q, &out, e) < 0)
		return -1;
	if (buf_len(&out) == 0)
		put_disabled(&out);
	return fd_write_all(STDOUT_FILENO, buf_slice(&out), e);
}

int serve_journal_stop(UNUSED char *const *args, struct err *e)
{
	return ask_and_say(stop, e);
}

int serve_journal_read(char *const *args, struct err *e)
{
	struct changes_query query = {call_number(args[0]),
				      call_number(args[1]),
				      call_number(args[2])};

	return ask_and_say((struct lodger_question){.query = query}, e);
}

/* One that is running gives way, but only to rules that work. */
int serve_journal_start(char *const *args, struct err *e)
{
	AUTO(changes_close) struct changes changes = {.tree.fd = -1};
	struct buf nothing = buf_new(0);

	if (changes_open(&changes, args, e) < 0 ||
	    lodger_ask(NAME, stop, &nothing, e) < 0 ||
	    lodger_start(NAME, &changes.tree, report, e) < 0)
		return -1;
	return ask_and_say(
		(struct lodger_question){.query.after_seq = UINT64_MAX}, e);
}
