#include "base/host.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/reader.h"
#include "base/text.h"

#define V4_OFFSET 12

static const struct addr v4_mapped = {{[10] = 0xff, [11] = 0xff}};

bool addr_parse(struct slice s, struct addr *out)
{
	char text[INET6_ADDRSTRLEN];

	if (!slice_to_str(s, text, sizeof(text)))
		return false;
	*out = v4_mapped;
	return inet_pton(AF_INET, text, out->bytes + V4_OFFSET) == 1 ||
	       inet_pton(AF_INET6, text, out->bytes) == 1;
}

void addr_format(const struct addr *a, char out[static INET6_ADDRSTRLEN])
{
	if (addr_is_v4(a))
		inet_ntop(AF_INET, a->bytes + V4_OFFSET, out, INET6_ADDRSTRLEN);
	else
		inet_ntop(AF_INET6, a->bytes, out, INET6_ADDRSTRLEN);
}

bool addr_is_v4(const struct addr *a)
{
	return memcmp(a->bytes, v4_mapped.bytes, V4_OFFSET) == 0;
}

struct addr addr_from_v4(uint32_t v4)
{
	struct addr a = v4_mapped;
	uint32_t wire = htonl(v4);

	memcpy(a.bytes + V4_OFFSET, &wire, sizeof(wire));
	return a;
}

uint32_t addr_v4(const struct addr *a)
{
	struct reader r = rd_new(slice_of(a->bytes + V4_OFFSET, 4));

	return rd_be32(&r);
}

void host_from_addr(const struct addr *a, struct host *out)
{
	out->is_addr = true;
	out->addr = *a;
	addr_format(a, out->text);
}

/* The URL standard's "ends in a number": 127.1 and 0x7f.0x1 are addresses. */
static bool is_number(struct slice label)
{
	bool hex = slice_starts_nocase(label, S("0x"));

	for (size_t i = hex ? 2 : 0; i < label.len; i++) {
		int digit = text_hex_digit(label.ptr[i]);

		if (digit < 0 || (digit > 9 && !hex))
			return false;
	}
	return true;
}

/* These return what is wrong, or NULL. */
static const char *label_fault(struct slice label)
{
	if (label.len == 0)
		return "it has an empty label";
	if (label.len > HOST_LABEL_LEN)
		return "a label is longer than 63 bytes";
	if (label.ptr[0] == '-' || label.ptr[label.len - 1] == '-')
		return "a label starts or ends with a hyphen";
	for (size_t i = 0; i < label.len; i++) {
		uint8_t c = ascii_lower(label.ptr[i]);

		if (c >= 0x80)
			return "it is not ASCII; use its xn-- form";
		if ((c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-')
			return "only letters, digits, hyphens and dots may appear";
	}
	return NULL;
}

static const char *name_fault(struct slice name)
{
	struct slice rest = name, label;

	if (name.len > HOST_NAME_LEN)
		return "it is longer than 253 bytes";
	do {
		label = slice_cut(&rest, '.');
		const char *fault = label_fault(label);
		if (fault != NULL)
			return fault;
	} while (rest.len > 0);
	if (is_number(label))
		return "it ends in a number, but is not a plain IP address";
	if (label.len == name.len)
		return "it needs at least two labels, as in example.com";
	return NULL;
}

static bool is_bracketed(struct slice s)
{
	return slice_starts(s, S("[")) && slice_ends(s, S("]")) &&
	       slice_has(s, ':');
}

int host_parse(struct slice s, struct host *out, struct err *e)
{
	struct slice name = s;
	struct addr a;

	if (addr_parse(is_bracketed(s) ? slice_of(s.ptr + 1, s.len - 2) : s,
		       &a)) {
		host_from_addr(&a, out);
		return 0;
	}
	while (slice_ends(name, S(".")))
		name.len--;
	const char *fault = name_fault(name);
	if (fault != NULL)
		return err_set(e, ERR_INVALID,
			       "\"%.*s\" is not a host name: %s",
			       SLICE_FMT(slice_head(s, HOST_NAME_LEN)), fault);
	*out = (struct host){0};
	for (size_t i = 0; i < name.len; i++)
		out->text[i] = (char)ascii_lower(name.ptr[i]);
	return 0;
}

bool host_eq(const struct host *a, const struct host *b)
{
	return strcmp(a->text, b->text) == 0;
}

int host_split_port(struct slice s, struct slice *host, uint16_t *port,
		    struct err *e)
{
	bool bracket = slice_starts(s, S("["));
	size_t colon = bracket ? slice_find(s, ']') + 1 : slice_find(s, ':');
	struct slice digits = slice_skip(s, colon + 1);
	uint64_t n = 0;

	*host = s;
	if (colon >= s.len || s.ptr[colon] != ':' || slice_has(digits, ':'))
		return 0;
	if (!slice_to_u64(digits, UINT16_MAX, &n) || n == 0)
		return err_set(e, ERR_INVALID,
			       "\"%.*s\" is not a port from 1 to 65535",
			       SLICE_FMT(slice_head(digits, 64)));
	*host = slice_head(s, colon);
	*port = (uint16_t)n;
	return 0;
}

int endpoint_parse(struct slice s, uint16_t default_port, struct endpoint *out,
		   struct err *e)
{
	struct slice host;

	out->port = default_port;
	if (host_split_port(s, &host, &out->port, e) < 0)
		return -1;
	return host_parse(host, &out->host, e);
}

bool endpoint_eq(const struct endpoint *a, const struct endpoint *b)
{
	return a->port == b->port && host_eq(&a->host, &b->host);
}

const char *endpoint_format(const struct endpoint *ep,
			    char out[static ENDPOINT_TEXT_SIZE])
{
	bool v6 = ep->host.is_addr && !addr_is_v4(&ep->host.addr);

	snprintf(out, ENDPOINT_TEXT_SIZE, v6 ? "[%s]:%u" : "%s:%u",
		 ep->host.text, ep->port);
	return out;
}
