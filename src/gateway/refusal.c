#include "gateway/refusal.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void refusal_fill(struct refusal *r, uint16_t status, const char *fmt, ...)
{
	va_list ap;

	*r = (struct refusal){.status = status};
	va_start(ap, fmt);
	vsnprintf(r->reason, sizeof(r->reason), fmt, ap);
	va_end(ap);
}

void refusal_advise(struct refusal *r, const char *fmt, ...)
{
	va_list ap;

	va_start(ap, fmt);
	vsnprintf(r->remedy, sizeof(r->remedy), fmt, ap);
	va_end(ap);
}

void refusal_of_verdict(struct refusal *r, const struct verdict *v,
			const struct endpoint *to)
{
	char text[ENDPOINT_TEXT_SIZE];

	refusal_fill(r, 403, "%s", v->reason);
	r->rule = v->rule;
	r->lacks_rule = v->by_default;
	/* Allowing the whole host would undo the narrow rule that it has. */
	r->lacks_port = v->by_port || !port_is_web(to->port);
	if (v->by_default)
		refusal_advise(r, "--allow %s",
			       r->lacks_port ? endpoint_format(to, text)
					     : to->host.text);
}

void refusal_of_error(struct refusal *r, const struct err *e)
{
	refusal_fill(r, e->code == ERR_TIMEOUT ? 504 : 502, "%s", e->text);
}

static const char *title(uint16_t status)
{
	switch (status) {
	case 403:
		return "denied by airlock";
	case 503:
		return "airlock cannot serve this now";
	default:
		return status < 500 ? "airlock cannot accept this request"
				    : "airlock got no usable answer";
	}
}

static void put_member(struct buf *out, const char *name, const char *value)
{
	if (value == NULL || value[0] == '\0')
		return;
	buf_printf(out, ", \"%s\": ", name);
	text_json(out, slice_str(value));
}

/* The entry of egress.allow that would let it through. */
static void put_missing_rule(struct buf *out, const struct endpoint *to,
			     bool with_port)
{
	buf_printf(out,
		   ", \"rule\": {\"%s\": ", to->host.is_addr ? "ip" : "domain");
	text_json(out, slice_str(to->host.text));
	if (with_port)
		buf_printf(out, ", \"ports\": [%u]", to->port);
	buf_str(out, "}");
}

/* Where an option would have allowed it, a command still can. */
static void put_remedy_now(struct buf *out, struct slice remedy)
{
	char command[REFUSAL_TEXT_SIZE + sizeof("airlock allow SANDBOX")];

	if (!slice_eq(slice_cut(&remedy, ' '), S("--allow")))
		return;
	snprintf(command, sizeof(command), "airlock allow SANDBOX %.*s",
		 SLICE_FMT(remedy));
	put_member(out, "remedy_while_running", command);
}

void refusal_json(const struct refusal *r, const struct endpoint *to,
		  struct buf *out)
{
	buf_printf(out, "{\"error\": \"%s\"", title(r->status));
	put_member(out, "host", to->host.text);
	put_member(out, "reason", r->reason);
	put_member(out, "denied_by", r->rule);
	if (r->lacks_rule)
		put_missing_rule(out, to, r->lacks_port);
	put_member(out, "remedy", r->remedy);
	put_remedy_now(out, slice_str(r->remedy));
	buf_str(out, "}\n");
}

void refusal_record(const struct refusal *r, struct audit_record *record)
{
	record->verdict = r->status < 500 ? AUDIT_DENY : AUDIT_ERROR;
	record->reason = slice_str(r->reason);
	record->remedy = slice_str(r->remedy);
	if (r->rule != NULL || record->verdict == AUDIT_DENY)
		record->rule = slice_str(r->rule);
}
