#include "gateway/smtp/wire.h"

#include <inttypes.h>

#include "policy/mailbox.h"

#define CODE_LEN 3

static const char *const verbs[SMTP_VERBS] = {
	[SMTP_UNKNOWN] = "",  [SMTP_EHLO] = "EHLO",
	[SMTP_HELO] = "HELO", [SMTP_STARTTLS] = "STARTTLS",
	[SMTP_AUTH] = "AUTH", [SMTP_MAIL] = "MAIL",
	[SMTP_RCPT] = "RCPT", [SMTP_DATA] = "DATA",
	[SMTP_BDAT] = "BDAT", [SMTP_RSET] = "RSET",
	[SMTP_NOOP] = "NOOP", [SMTP_QUIT] = "QUIT",
};

const char *smtp_verb_name(enum smtp_verb verb)
{
	return verbs[verb];
}

/* Up to a line feed, which must be there. False unless CRLF alone ends it. */
static bool cut_line(struct slice *in, struct slice *line)
{
	struct slice whole = slice_cut(in, '\n');

	*line = slice_head(whole, slice_find(whole, '\r'));
	return line->len + 1 == whole.len;
}

int smtp_take_line(struct slice *in, struct slice *line, struct refusal *why)
{
	if (slice_find(*in, '\n') >= SMTP_COMMAND_MAX)
		return refusal_set(why, 400, "a command is too long");
	if (!slice_has(*in, '\n'))
		return 0;
	if (!cut_line(in, line))
		return refusal_set(
			why, 400,
			"a command has a bare CR or LF; end it with CRLF");
	return 1;
}

int smtp_take_reply(struct slice *in, struct smtp_reply *out,
		    struct refusal *why)
{
	struct slice rest = slice_head(*in, SMTP_REPLY_MAX), line;
	size_t len = 0;

	while (slice_has(rest, '\n')) {
		uint64_t code = 0;

		if (!cut_line(&rest, &line) ||
		    !slice_to_u64(slice_head(line, CODE_LEN), 599, &code) ||
		    code < 200 ||
		    !slice_starts(*in, slice_head(line, CODE_LEN)) ||
		    (line.len > CODE_LEN &&
		     !slice_has(S(" -"), line.ptr[CODE_LEN])))
			return refusal_set(why, 502,
					   "the server does not speak SMTP");
		len += line.len + strlen("\r\n");
		if (slice_starts(slice_skip(line, CODE_LEN), S("-")))
			continue;
		*out = (struct smtp_reply){(uint16_t)code,
					   slice_head(*in, len)};
		*in = slice_skip(*in, len);
		return 1;
	}
	if (in->len >= SMTP_REPLY_MAX)
		return refusal_set(why, 502, "the server's reply is too long");
	return 0;
}

/* AUTH= (RFC 4954, section 5) vouches for a sender, so it is dropped. */
static bool take_mail_parameter(struct slice value, struct smtp_command *c)
{
	struct slice key = slice_cut(&value, '=');

	if (slice_eq_nocase(key, S("SIZE")))
		return slice_to_u64(value, INT64_MAX, &c->size);
	if (slice_eq_nocase(key, S("BODY"))) {
		c->eight_bit = slice_eq_nocase(value, S("8BITMIME"));
		return c->eight_bit || slice_eq_nocase(value, S("7BIT"));
	}
	return slice_eq_nocase(key, S("AUTH"));
}

static int parse_path(struct smtp_command *c, struct slice lead,
		      struct refusal *why)
{
	struct slice rest = slice_trim(slice_skip(c->argument, lead.len));

	if (!slice_starts_nocase(c->argument, lead) ||
	    !slice_starts(rest, S("<")) || !slice_has(rest, '>'))
		return refusal_set(why, 400, "expected %s %.*s<address>",
				   verbs[c->verb], SLICE_FMT(lead));
	c->address = slice_skip(slice_cut(&rest, '>'), 1);

	const char *flaw = mailbox_flaw(c->address);

	if (flaw != NULL)
		return refusal_set(why, 400, "the address %s", flaw);
	while (rest.len > 0) {
		struct slice word = slice_cut(&rest, ' ');

		if (word.len > 0 &&
		    (c->verb != SMTP_MAIL || !take_mail_parameter(word, c)))
			return refusal_set(
				why, 400, "the parameter %.*s is not supported",
				SLICE_FMT(slice_head(word, 32)));
	}
	return 0;
}

int smtp_command_parse(struct slice line, struct smtp_command *out,
		       struct refusal *why)
{
	struct slice verb = slice_cut(&line, ' ');

	*out = (struct smtp_command){.argument = slice_trim(line)};
	for (enum smtp_verb v = SMTP_UNKNOWN; v < SMTP_VERBS; v++)
		if (slice_eq_nocase(verb, slice_str(verbs[v])))
			out->verb = v;
	if (out->verb == SMTP_MAIL)
		return parse_path(out, S("FROM:"), why);
	if (out->verb == SMTP_RCPT)
		return parse_path(out, S("TO:"), why);
	return 0;
}

void smtp_command_write(struct buf *out, const struct smtp_command *c,
			const struct smtp_offers *offers)
{
	buf_str(out, verbs[c->verb]);
	if (c->verb == SMTP_MAIL || c->verb == SMTP_RCPT)
		buf_printf(out, " %s:<%.*s>",
			   c->verb == SMTP_MAIL ? "FROM" : "TO",
			   SLICE_FMT(c->address));
	if (c->size > 0 && offers->size)
		buf_printf(out, " SIZE=%" PRIu64, c->size);
	if (c->eight_bit && offers->eight_bit)
		buf_str(out, " BODY=8BITMIME");
	buf_str(out, "\r\n");
}

static bool lists(struct slice words, struct slice word)
{
	while (words.len > 0)
		if (slice_eq_nocase(slice_cut(&words, ' '), word))
			return true;
	return false;
}

struct smtp_offers smtp_offers_in(const struct smtp_reply *ehlo)
{
	struct smtp_offers o = {0};
	struct slice rest = ehlo->lines;

	slice_cut(&rest, '\n'); /* the server's name */
	while (rest.len > 0) {
		struct slice words = slice_trim(
			slice_skip(slice_cut(&rest, '\n'), CODE_LEN + 1));
		struct slice key = slice_cut(&words, ' ');

		o.starttls |= slice_eq_nocase(key, S("STARTTLS"));
		o.eight_bit |= slice_eq_nocase(key, S("8BITMIME"));
		if (slice_eq_nocase(key, S("SIZE")))
			o.size = words.len == 0 ||
				 slice_to_u64(words, INT64_MAX, &o.size_max);
		if (slice_eq_nocase(key, S("AUTH"))) {
			o.plain |= lists(words, S("PLAIN"));
			o.login |= lists(words, S("LOGIN"));
			o.xoauth2 |= lists(words, S("XOAUTH2"));
		}
	}
	return o;
}

void smtp_refusal_write(struct buf *out, const char *code,
			const struct refusal *why)
{
	char room[3 * REFUSAL_TEXT_SIZE];
	struct buf whole = buf_over(room, sizeof(room));

	buf_printf(&whole, "%s airlock: %s", code, why->reason);
	if (why->remedy[0] != '\0')
		buf_printf(&whole, "; remedy: %s", why->remedy);

	struct slice text = slice_head(buf_slice(&whole),
				       SMTP_REFUSAL_MAX - strlen("\r\n"));

	for (size_t i = 0; i < text.len; i++)
		buf_u8(out, text.ptr[i] >= ' ' && text.ptr[i] <= '~'
				    ? text.ptr[i]
				    : '?');
	buf_str(out, "\r\n");
}
