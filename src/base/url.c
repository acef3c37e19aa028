#include "base/url.h"

#include "base/buf.h"

/* Lets host_parse() vet a name of one label, such as localhost. */
#define SECOND_LABEL ".x"

static bool is_visible(struct slice text)
{
	for (size_t i = 0; i < text.len; i++)
		if (text.ptr[i] <= ' ' || text.ptr[i] > '~')
			return false;
	return true;
}

/* No resolver takes it for an address, as some do 2130706433 and 0x7f. */
static bool is_word(struct slice text)
{
	return text.len > 0 && !slice_has(S("0123456789"), text.ptr[0]) &&
	       !slice_has(text, '.');
}

static int parse_host(struct slice text, struct host *out, struct err *e)
{
	uint8_t room[HOST_LABEL_LEN + sizeof(SECOND_LABEL)];
	struct buf longer = buf_over(room, sizeof(room));
	struct err ignored;

	if (host_parse(text, out, e) == 0)
		return 0;
	buf_put(&longer, text);
	buf_str(&longer, SECOND_LABEL);
	if (!is_word(text) || longer.bad ||
	    host_parse(buf_slice(&longer), out, &ignored) < 0)
		return -1;
	out->text[text.len] = '\0';
	return 0;
}

int url_parse(struct slice text, const char *what, struct url *out,
	      struct err *e)
{
	bool tls = slice_starts_nocase(text, S("https://"));
	struct slice scheme = tls ? S("https://") : S("http://");
	struct slice rest = slice_skip(text, scheme.len), host;

	if (!slice_starts_nocase(text, scheme))
		return err_set(e, ERR_INVALID,
			       "%s starts with https:// or http://", what);
	if (text.len > URL_MAX || !is_visible(text) || slice_has(text, '#'))
		return err_set(
			e, ERR_INVALID,
			"%s is up to %d bytes of ASCII, with no space and no #",
			what, URL_MAX);
	*out = (struct url){tls, .to.port = tls ? PORT_HTTPS : PORT_HTTP};
	out->query = slice_skip(rest, slice_find(rest, '?'));
	rest.len -= out->query.len;
	out->path = slice_skip(rest, slice_find(rest, '/'));
	out->authority = slice_head(rest, rest.len - out->path.len);
	if (out->path.len == 0)
		out->path = S("/");
	if (slice_has(out->authority, '@'))
		return err_set(e, ERR_INVALID, "%s has no user or password",
			       what);
	if (host_split_port(out->authority, &host, &out->to.port, e) < 0)
		return -1;
	return parse_host(host, &out->to.host, e);
}
