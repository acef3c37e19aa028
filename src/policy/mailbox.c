#include "policy/mailbox.h"

#include "base/host.h"

static const char *name_flaw(struct slice name)
{
	if (slice_has(name, '%') || slice_has(name, '!') ||
	    slice_has(name, '|'))
		return "has %, ! or |, which can route mail elsewhere";
	if (slice_holds(name, S("=?"))) /* RFC 2047: it could decode to an @ */
		return "has an encoded word";
	for (size_t i = 0; i < name.len; i++)
		if (!ascii_is_alnum(name.ptr[i]) &&
		    !slice_has(S("#$&'+-./=?^_`{}~"), name.ptr[i]))
			return "has a quote, a space or another special character";
	if (name.len == 0 || slice_has(S(".-/"), name.ptr[0]) ||
	    slice_ends(name, S(".")) || slice_holds(name, S("..")))
		return "has no proper name before its @";
	return NULL;
}

static const char *domain_flaw(struct slice domain)
{
	struct host host;
	struct err e;

	if (host_parse(domain, &host, &e) < 0 || host.is_addr ||
	    !slice_eq_nocase(domain, slice_str(host.text)))
		return "does not end in one @ and a domain name, in ASCII";
	return NULL;
}

const char *mailbox_flaw(struct slice address)
{
	if (address.len == 0)
		return "is empty";
	if (address.len > MAILBOX_LEN)
		return "is too long";
	if (address.ptr[0] == '@')
		return "has a source route";

	const char *flaw = name_flaw(slice_cut(&address, '@'));

	return flaw != NULL ? flaw : domain_flaw(address);
}

const char *mailbox_pattern_flaw(struct slice pattern)
{
	if (slice_eq(pattern, S("*")))
		return NULL;
	if (slice_starts(pattern, S("*@*.")))
		return domain_flaw(slice_skip(pattern, strlen("*@*.")));
	if (slice_starts(pattern, S("*@")))
		return domain_flaw(slice_skip(pattern, strlen("*@")));
	return mailbox_flaw(pattern);
}

/* What follows a pattern's last star starts with @ or a dot, or is empty. */
bool mailbox_covers(struct slice pattern, struct slice inner)
{
	struct slice end = pattern;

	while (slice_has(end, '*'))
		slice_cut(&end, '*');
	if (end.len < pattern.len && inner.len > end.len)
		inner = slice_skip(inner, inner.len - end.len);
	return slice_eq_nocase(inner, end);
}
