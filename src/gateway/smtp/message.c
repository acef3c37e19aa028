#include "gateway/smtp/message.h"

#include "policy/mailbox.h"

static void add_text(struct smtp_lines *s, struct slice text)
{
	struct slice kept = slice_head(text, SMTP_LINE_LEN + 1 - s->len);

	s->too_long |= kept.len < text.len;
	s->has_nul |= slice_has(text, '\0');
	if (kept.len > 0)
		memcpy(s->line + s->len, kept.ptr, kept.len);
	s->len += kept.len;
}

/* RFC 5321, 4.5.2. A dot that the guest did not stuff is stuffed here. */
static enum smtp_piece end_line(struct smtp_lines *s, bool bare,
				struct slice *line, struct refusal *why)
{
	size_t len = s->len;
	bool dotted = len > 0 && s->line[0] == '.';

	if (dotted && len == 1 && !bare && !s->after_bare_end)
		return SMTP_PIECE_END;
	s->len = 0;
	s->after_bare_end = bare;
	if (dotted && (len == 1 || s->line[1] != '.') && len <= SMTP_LINE_LEN) {
		memmove(s->line + 1, s->line, len);
		len++;
	} else if (len > SMTP_LINE_LEN && (!dotted || s->line[1] != '.')) {
		s->too_long = true;
	}
	/* A server that cuts a line, or stops at a NUL, could find a dot. */
	if (s->too_long)
		refusal_fill(why, 400,
			     "the message has a line of over %d bytes",
			     SMTP_LINE_LEN);
	else if (s->has_nul)
		refusal_fill(why, 400, "the message has a NUL byte");
	if (s->too_long || s->has_nul)
		return SMTP_PIECE_FLAWED;
	s->line[len++] = '\r';
	s->line[len++] = '\n';
	*line = slice_of(s->line, len);
	return SMTP_PIECE_LINE;
}

enum smtp_piece smtp_lines_next(struct smtp_lines *s, struct slice *in,
				struct slice *line, struct refusal *why)
{
	if (!s->after_cr) {
		size_t len = 0;

		while (len < in->len && in->ptr[len] != '\r' &&
		       in->ptr[len] != '\n')
			len++;
		add_text(s, slice_head(*in, len));
		*in = slice_skip(*in, len);
		s->after_cr = slice_starts(*in, S("\r"));
		*in = slice_skip(*in, s->after_cr);
	}
	if (in->len == 0)
		return SMTP_PIECE_NONE;

	bool has_lf = in->ptr[0] == '\n', bare = !has_lf || !s->after_cr;

	*in = slice_skip(*in, has_lf);
	s->after_cr = false;
	return end_line(s, bare, line, why);
}

static bool has_any(struct slice s, struct slice marks)
{
	for (size_t i = 0; i < marks.len; i++)
		if (slice_has(s, marks.ptr[i]))
			return true;
	return false;
}

/* Up to the first of < ( and , that is not in quotes. */
static bool take_phrase(struct slice *rest, struct slice *phrase)
{
	bool quoted = false;
	size_t len = 0;

	for (; len < rest->len; len++) {
		uint8_t c = rest->ptr[len];

		if (!quoted && slice_has(S("<(,"), c))
			break;
		if (c == '\\' || (!quoted && slice_has(S(":;)[]"), c)))
			return false;
		quoted ^= c == '"';
	}
	*phrase = slice_trim(slice_head(*rest, len));
	*rest = slice_skip(*rest, len);
	return !quoted;
}

/* Whether a reader could take the name for another address. */
static bool misleads(struct slice name, struct slice address)
{
	if (name.len >= 2 && slice_starts(name, S("\"")) &&
	    slice_ends(name, S("\"")))
		name = slice_skip(slice_head(name, name.len - 1), 1);
	return has_any(name, S("@<>")) && !slice_eq_nocase(name, address);
}

/*
 * Takes ADDRESS or NAME <ADDRESS>, then perhaps a (COMMENT), then a comma or
 * the end. That is the part of RFC 5322, 3.4 on which parsers agree.
 */
static bool take_mailbox(struct slice *rest, struct slice *address)
{
	if (!take_phrase(rest, address))
		return false;
	if (slice_starts(*rest, S("<"))) {
		struct slice name = *address;

		if (!slice_has(*rest, '>'))
			return false;
		*address = slice_skip(slice_cut(rest, '>'), 1);
		*rest = slice_trim(*rest);
		if (misleads(name, *address))
			return false;
	}
	if (slice_starts(*rest, S("("))) {
		if (!slice_has(*rest, ')') ||
		    has_any(slice_skip(slice_cut(rest, ')'), 1),
			    S("@<>(\\\",")))
			return false;
		*rest = slice_trim(*rest);
	}
	return slice_cut(rest, ',').len == 0;
}

enum duty {
	DUTY_SENDER,
	DUTY_PARTY, /* a sender or a recipient: receipts and bounces go there */
	DUTY_BARRED, /* some provider takes further recipients from it */
};

static const struct watched {
	const char *name;
	enum duty duty;
} watched[] = {
	{"From", DUTY_SENDER},
	{"Sender", DUTY_SENDER},
	{"Resent-From", DUTY_SENDER},
	{"Resent-Sender", DUTY_SENDER},
	{"Disposition-Notification-To", DUTY_PARTY},
	{"Errors-To", DUTY_PARTY},
	{"Return-Path", DUTY_PARTY},
	{"Return-Receipt-To", DUTY_PARTY},
	{"X-MC-BccAddress", DUTY_BARRED},
	{"X-MSYS-API", DUTY_BARRED},
	{"X-SMTPAPI", DUTY_BARRED},
};

static int check_field(const struct watched *w, struct slice value,
		       const struct smtp_terms *terms, struct refusal *why)
{
	if (w->duty == DUTY_BARRED)
		return refusal_set(why, 403, "the %s header can add recipients",
				   w->name);
	do {
		struct slice address;

		if (!take_mailbox(&value, &address))
			return refusal_set(
				why, 400,
				"write the %s header as Name <address>, with no other address in the name",
				w->name);
		const char *flaw = mailbox_flaw(address);

		if (flaw != NULL)
			return refusal_set(why, 400,
					   "the address in the %s header %s",
					   w->name, flaw);
		if (!smtp_patterns_cover(&terms->senders, address) &&
		    (w->duty != DUTY_PARTY ||
		     !smtp_patterns_cover(&terms->recipients, address)))
			return refusal_set(
				why, 403,
				"%.*s, in the %s header, is not among the rule's senders",
				SLICE_FMT(address), w->name);
	} while (value.len > 0);
	return 0;
}

/* With the lines that continue it. Empty if one of those is blank. */
static struct slice take_field(struct slice *rest)
{
	struct slice all = *rest;

	do {
		if (slice_trim(slice_cut(rest, '\n')).len == 0)
			return S("");
	} while (slice_starts(*rest, S(" ")) || slice_starts(*rest, S("\t")));
	return slice_head(all, all.len - rest->len);
}

static bool is_field_name(struct slice name)
{
	for (size_t i = 0; i < name.len; i++)
		if (name.ptr[i] <= ' ' || name.ptr[i] > '~')
			return false;
	return name.len > 0 && name.ptr[0] != '.';
}

/* Readers differ on where a malformed header ends, so there may be none. */
int smtp_header_check(struct slice header, const struct smtp_terms *terms,
		      struct refusal *why)
{
	int nfrom = 0;

	while (header.len > 0) {
		struct slice value = take_field(&header);
		struct slice name = slice_cut(&value, ':');

		if (!is_field_name(name))
			return refusal_set(
				why, 400,
				"the message must begin with header lines, as in Subject: text, and then an empty line");
		if (slice_eq_nocase(name, S("From")) && ++nfrom > 1)
			return refusal_set(why, 400,
					   "the message has two From headers");
		for (size_t i = 0; i < ARRAY_LEN(watched); i++)
			if (slice_eq_nocase(name, slice_str(watched[i].name)) &&
			    check_field(&watched[i], value, terms, why) < 0)
				return -1;
	}
	return nfrom;
}
