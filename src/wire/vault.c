#include "wire/vault.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"

static bool is_name_char(uint8_t c, bool first)
{
	c = ascii_lower(c);
	if ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_')
		return true;
	return !first && (c == '-' || c == '.');
}

int vault_name_parse(struct slice s, const char *what,
		     char out[static VAULT_NAME_LEN + 1], struct err *e)
{
	bool valid = s.len > 0 && slice_to_str(s, out, VAULT_NAME_LEN + 1);

	for (size_t i = 0; valid && i < s.len; i++)
		valid = is_name_char(s.ptr[i], i == 0);
	if (!valid)
		return err_set(e, ERR_INVALID,
			       "a %s's name is 1 to %d letters, digits, '_', "
			       "'-' and '.', and starts with neither of the "
			       "last two",
			       what, VAULT_NAME_LEN);
	return 0;
}

int vault_secret_name_parse(struct slice s, char out[static VAULT_NAME_LEN + 1],
			    struct err *e)
{
	if (vault_uuid_parse(s, out))
		return err_set(
			e, ERR_INVALID,
			"a secret's name cannot be a UUID; choose a name, and give the UUID with --id");
	return vault_name_parse(s, "secret", out, e);
}

bool vault_uuid_parse(struct slice s, char out[static VAULT_UUID_LEN + 1])
{
	static const char form[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

	if (s.len != VAULT_UUID_LEN)
		return false;
	for (size_t i = 0; i < s.len; i++)
		if (form[i] == '-' ? s.ptr[i] != '-'
				   : text_hex_digit(s.ptr[i]) < 0)
			return false;
	for (size_t i = 0; i < s.len; i++)
		out[i] = (char)ascii_lower(s.ptr[i]);
	out[s.len] = '\0';
	return true;
}

bool vault_peer_is_us(int fd)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0 &&
	       peer.uid == geteuid();
}

bool vault_next_listed(struct reader *r, struct vault_listed *out)
{
	if (!rd_more(r))
		return false;
	out->name = rd_str8(r);
	out->id = rd_str8(r);
	out->hosts = rd_str16(r);
	out->damaged = rd_u8(r) != 0;
	out->source = rd_str16(r);
	return !r->bad;
}

bool vault_host_parse(struct slice text, struct host *out)
{
	size_t star = slice_starts(text, S("*.")) ? 2 : 0;
	struct err unsaid; /* it would quote what may be a secret */

	if (host_parse(slice_skip(text, star), out, &unsaid) < 0 ||
	    out->is_addr)
		return false;
	if (star == 0)
		return true;

	size_t size = strlen(out->text) + 1;
	if (star + size > sizeof(out->text) || strchr(out->text, '.') == NULL)
		return false;
	memmove(out->text + star, out->text, size);
	memcpy(out->text, text.ptr, star);
	return true;
}

bool vault_put_host(struct buf *out, struct slice text)
{
	struct host host;

	if (!vault_host_parse(text, &host))
		return false;
	buf_str8(out, slice_str(host.text));
	return true;
}

bool vault_host_covers(struct slice bound, const struct host *host)
{
	if (slice_starts(bound, S("*.")))
		return slice_ends(slice_str(host->text), slice_skip(bound, 1));
	return slice_eq(slice_str(host->text), bound);
}
