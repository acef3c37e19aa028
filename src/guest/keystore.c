#include "guest/keystore.h"

#include "base/pem.h"
#include "base/text.h"

#define SEQUENCE 0x30
#define OCTET_STRING 0x04
#define EXPLICIT_0 0xa0

#define VERSION_3 "\x02\x01\x03"
/* 1.2.840.113549.1.7.1 */
#define OID_DATA "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01"
/* 1.2.840.113549.1.12.10.1.3 */
#define OID_CERT_BAG "\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x03"
/* 1.2.840.113549.1.9.22.1 */
#define OID_X509 "\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01"
/*
 * Java skips a certificate unless it has the attribute 2.16.840.1.113894.
 * 746875.1.1, "trusted for", whose value here is 2.5.29.37.0, "any purpose".
 */
#define TRUSTED_ATTRIBUTES                                                     \
	"\x31\x18\x30\x16"                                                     \
	"\x06\x0c\x60\x86\x48\x01\x86\xf9\x66\xad\xca\x7b\x01\x01"             \
	"\x31\x06\x06\x04\x55\x1d\x25\x00"

/* A DER element that holds the next, between fields that never change. */
struct layer {
	uint8_t tag;
	struct slice before, after;
};

static const struct layer safe_bag[] = {
	{SEQUENCE, S_INIT(OID_CERT_BAG), S_INIT(TRUSTED_ATTRIBUTES)},
	{EXPLICIT_0},
	{SEQUENCE, S_INIT(OID_X509)}, /* CertBag */
	{EXPLICIT_0},
	{OCTET_STRING},
};

static const struct layer pfx[] = {
	{SEQUENCE, S_INIT(VERSION_3)},
	{SEQUENCE, S_INIT(OID_DATA)}, /* ContentInfo */
	{EXPLICIT_0},
	{OCTET_STRING},
	{SEQUENCE},		      /* AuthenticatedSafe */
	{SEQUENCE, S_INIT(OID_DATA)}, /* ContentInfo */
	{EXPLICIT_0},
	{OCTET_STRING},
	{SEQUENCE}, /* SafeContents */
};

/* How many bytes follow the first of a length. */
static size_t long_form(size_t len)
{
	size_t n = 0;

	for (size_t rest = len < 0x80 ? 0 : len; rest > 0; rest >>= 8)
		n++;
	return n;
}

/* The length of what the first of n layers holds. */
static size_t content_len(const struct layer *layers, size_t n, size_t len)
{
	for (size_t i = n; i-- > 0;) {
		len += layers[i].before.len + layers[i].after.len;
		if (i > 0)
			len += 2 + long_form(len);
	}
	return len;
}

static void put_header(struct buf *out, uint8_t tag, size_t len)
{
	size_t n = long_form(len);

	buf_u8(out, tag);
	buf_u8(out, (uint8_t)(n > 0 ? 0x80 | n : len));
	while (n-- > 0)
		buf_u8(out, (uint8_t)(len >> 8 * n));
}

static void put_wrapped(struct buf *out, const struct layer *layers, size_t n,
			struct slice core)
{
	for (size_t i = 0; i < n; i++) {
		put_header(out, layers[i].tag,
			   content_len(layers + i, n - i, core.len));
		buf_put(out, layers[i].before);
	}
	buf_put(out, core);
	while (n-- > 0)
		buf_put(out, layers[n].after);
}

int keystore_write(struct buf *out, struct slice bundle, struct err *e)
{
	AUTO(buf_fini) struct buf bags = buf_new(KEYSTORE_MAX);
	AUTO(buf_fini) struct buf der = buf_new(KEYSTORE_MAX);
	struct slice base64;

	for (size_t n = 1; pem_next_certificate(&bundle, &base64); n++) {
		buf_clear(&der);
		if (!text_unbase64(&der, base64) || der.bad)
			return err_set(e, ERR_INVALID,
				       "certificate %zu of the bundle is not "
				       "base64",
				       n);
		put_wrapped(&bags, safe_bag, ARRAY_LEN(safe_bag),
			    buf_slice(&der));
	}
	put_wrapped(out, pfx, ARRAY_LEN(pfx), buf_slice(&bags));
	if (bags.bad || out->bad)
		return err_set(e, ERR_LIMIT, "the bundle is too large");
	return 0;
}
