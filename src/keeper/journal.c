#include "keeper/journal.h"

#include <stdarg.h>
#include <stdio.h>

#include "audit/log.h"
#include "audit/summary.h"
#include "base/log.h"
#include "base/mem.h"
#include "keeper/notice.h"

#define FAULTS_SAID_MAX 10

struct journal {
	struct loop *loop;
	struct audit_log *log;
	struct audit_summary *summary;
	struct deferred flush;
	struct journal_totals totals;
	unsigned faults_said;
	struct err loss; /* a failure to write, if it has a text */
	bool loss_said;
};

int journal_open(struct loop *loop, int folder, struct journal **out,
		 struct err *e)
{
	AUTO(freep) struct journal *j = NEW(struct journal);

	if (audit_log_open(folder, AUDIT_FILE_MAX, &j->log, e) < 0)
		return -1;
	j->loop = loop;
	j->summary = audit_summary_new();
	*out = TAKE(j);
	return 0;
}

static void say_loss(struct journal *j)
{
	if (j->loss.text[0] != '\0' && !j->loss_said)
		log_say("%s", j->loss.text);
	j->loss_said = j->loss.text[0] != '\0';
}

static void on_flush(struct deferred *d)
{
	struct journal *j = CONTAINER_OF(d, struct journal, flush);
	struct err e;

	if (audit_log_flush(j->log, &e) == 0 || j->loss_said)
		return;
	j->loss = e;
	if (notice_has_room())
		say_loss(j);
}

void journal_flush(struct journal *j)
{
	if (j == NULL)
		return;
	deferred_cancel(&j->flush);
	on_flush(&j->flush);
}

void journal_close(struct journal *j)
{
	if (j == NULL)
		return;
	journal_flush(j);
	say_loss(j);
	audit_summary_print(j->summary);
	audit_summary_free(j->summary);
	audit_log_free(j->log);
	free(j);
}

static void count(struct journal_totals *t, const struct audit_record *r)
{
	t->denials += r->verdict == AUDIT_DENY;
	if (r->kind != AUDIT_TCP && r->kind != AUDIT_TLS &&
	    r->kind != AUDIT_HTTP && r->kind != AUDIT_POSTGRES &&
	    r->kind != AUDIT_SMTP)
		return;
	t->flows++;
	t->flows_denied += r->verdict == AUDIT_DENY;
	t->bytes_sent += r->bytes_sent;
	t->bytes_received += r->bytes_received;
}

struct journal_totals journal_totals(const struct journal *j)
{
	return j->totals;
}

void journal_add(struct journal *j, const struct audit_record *r)
{
	count(&j->totals, r);
	audit_log_add(j->log, r);
	audit_summary_add(j->summary, r);
	loop_defer(j->loop, &j->flush, on_flush);
}

PRINTF(3, 0)
static void note(struct journal *j, enum audit_verdict verdict, const char *fmt,
		 va_list ap)
{
	char text[AUDIT_TEXT_MAX] = "";

	vsnprintf(text, sizeof(text), fmt, ap);
	journal_add(j, &(struct audit_record){
			       .time_ms = loop_now_ms(j->loop),
			       .kind = AUDIT_SANDBOX,
			       .verdict = verdict,
			       .reason = slice_str(text),
		       });
	if (verdict == AUDIT_ERROR && j->faults_said < FAULTS_SAID_MAX &&
	    notice_has_room()) {
		j->faults_said++;
		log_say("%s", text);
	}
}

void journal_event(struct journal *j, const char *fmt, ...)
{
	va_list ap;

	va_start(ap, fmt);
	note(j, AUDIT_ALLOW, fmt, ap);
	va_end(ap);
}

void journal_fault(struct journal *j, const char *fmt, ...)
{
	va_list ap;

	va_start(ap, fmt);
	note(j, AUDIT_ERROR, fmt, ap);
	va_end(ap);
}
