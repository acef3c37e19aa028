#include "gateway/sniff.h"

#include "base/buf.h"
#include "base/reader.h"

#define METHOD_LEN_MAX 24

/* RFC 8446, 4.1.2 and 5.1; RFC 6066, 3. */
#define RECORD_HANDSHAKE 22
#define RECORD_MAJOR_VERSION 3
#define HANDSHAKE_CLIENT_HELLO 1
#define VERSION_AND_RANDOM_LEN 34
#define EXTENSION_SERVER_NAME 0
#define NAME_IS_HOST 0

/* A second name, or a second list, could be the one that the server reads. */
static bool read_server_name(struct slice extension, struct greeting *out)
{
	struct reader outer = rd_new(extension);
	struct reader list = rd_new(rd_str16(&outer));
	uint8_t type = rd_u8(&list);
	struct slice name = rd_str16(&list);
	struct err ignored;

	if (out->has_name || !rd_done(&outer) || !rd_done(&list) ||
	    type != NAME_IS_HOST)
		return false;
	out->has_name = host_parse(name, &out->name, &ignored) == 0;
	return out->has_name;
}

static bool read_hello(struct slice hello, struct greeting *out)
{
	struct reader r = rd_new(hello);

	rd_take(&r, VERSION_AND_RANDOM_LEN);
	rd_str8(&r);  /* session */
	rd_str16(&r); /* ciphers */
	rd_str8(&r);  /* compression */
	struct reader extensions = rd_new(rd_more(&r) ? rd_str16(&r) : S(""));

	while (rd_more(&extensions)) {
		uint16_t type = rd_be16(&extensions);
		struct slice body = rd_str16(&extensions);

		if (type == EXTENSION_SERVER_NAME &&
		    !read_server_name(body, out))
			return false;
	}
	return rd_done(&extensions) && rd_done(&r);
}

/* A hello may be spread over any number of records. */
static bool sniff_tls(struct slice bytes, struct greeting *out)
{
	AUTO(buf_fini) struct buf joined = buf_new(SNIFF_MAX);
	struct reader records = rd_new(bytes);

	out->protocol = PROTOCOL_BAD_TLS;
	while (rd_more(&records)) {
		uint8_t type = rd_u8(&records);

		rd_be16(&records); /* version */
		buf_put(&joined, rd_str16(&records));
		if (type != RECORD_HANDSHAKE)
			return true;

		struct reader r = rd_new(buf_slice(&joined));
		uint8_t message = rd_u8(&r);
		struct slice hello = rd_take(&r, rd_be24(&r));

		if (r.bad)
			continue;
		if (message == HANDSHAKE_CLIENT_HELLO && read_hello(hello, out))
			out->protocol = PROTOCOL_TLS;
		return true;
	}
	return false;
}

static size_t method_len(struct slice s)
{
	size_t n = 0;

	while (n < s.len && (s.ptr[n] == '-' || (ascii_lower(s.ptr[n]) >= 'a' &&
						 ascii_lower(s.ptr[n]) <= 'z')))
		n++;
	return n;
}

static bool sniff_http(struct slice bytes, bool expect_others,
		       struct greeting *out)
{
	/* An empty line may come before a request (RFC 9112, 2.2). */
	if (!expect_others && slice_starts(S("\r\n"), slice_head(bytes, 2)))
		bytes = slice_skip(bytes, 2);

	size_t len = method_len(bytes), line_len = slice_find(bytes, '\n');
	struct slice line = slice_trim(slice_head(bytes, line_len));

	if (len > METHOD_LEN_MAX)
		return true;
	if (len == bytes.len)
		return false;
	if (len == 0 || bytes.ptr[len] != ' ')
		return true;
	if (!expect_others || slice_ends(line, S(" HTTP/1.1")) ||
	    slice_ends(line, S(" HTTP/1.0")))
		out->protocol = PROTOCOL_HTTP1;
	return !expect_others || line_len < bytes.len;
}

bool sniff(struct slice bytes, bool expect_others, struct greeting *out)
{
	static const uint8_t tls[] = {RECORD_HANDSHAKE, RECORD_MAJOR_VERSION};
	const struct slice tls_start = slice_of(tls, sizeof(tls));
	const struct slice http2_start = S("PRI * HTTP/2.0\r\n");
	bool decided = false;

	*out = (struct greeting){PROTOCOL_OTHER};
	bytes = slice_head(bytes, SNIFF_MAX);
	if (slice_starts(bytes, http2_start)) {
		out->protocol = PROTOCOL_HTTP2;
		decided = true;
	} else if (slice_starts(tls_start, bytes) ||
		   slice_starts(bytes, tls_start)) {
		decided = bytes.len > 0 && sniff_tls(bytes, out);
	} else if (!slice_starts(http2_start, bytes)) {
		decided = sniff_http(bytes, expect_others, out);
	}
	return decided || bytes.len == SNIFF_MAX;
}
