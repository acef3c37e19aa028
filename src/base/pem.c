#include "base/pem.h"

#include <unistd.h>

#include "base/text.h"

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"
#define BYTES_PER_LINE 48

static size_t find(struct slice s, struct slice word)
{
	const uint8_t *at =
		s.len > 0 ? memmem(s.ptr, s.len, word.ptr, word.len) : NULL;

	return at != NULL ? (size_t)(at - s.ptr) : s.len;
}

bool pem_next_certificate(struct slice *rest, struct slice *base64)
{
	while (rest->len > 0) {
		*rest = slice_skip(*rest, find(*rest, S(BEGIN)) + S(BEGIN).len);
		/* Base64 has no hyphen, so a cut block takes in no other. */
		*base64 = slice_head(*rest, slice_find(*rest, '-'));
		*rest = slice_skip(*rest, base64->len);
		if (slice_starts(*rest, S(END))) {
			*rest = slice_skip(*rest, S(END).len);
			return true;
		}
	}
	return false;
}

void pem_put_certificate(struct buf *out, struct slice der)
{
	buf_str(out, BEGIN "\n");
	for (; der.len > 0; der = slice_skip(der, BYTES_PER_LINE)) {
		text_base64(out, slice_head(der, BYTES_PER_LINE));
		buf_u8(out, '\n');
	}
	buf_str(out, END "\n");
}

void pem_copy_certificates(struct buf *out, struct slice pem)
{
	struct slice base64;

	while (pem_next_certificate(&pem, &base64)) {
		buf_str(out, BEGIN "\n");
		buf_put(out, slice_trim(base64));
		buf_str(out, "\n" END "\n");
	}
}

const char *pem_system_roots(void)
{
	static const char *const bundles[] = {
		"/etc/ssl/certs/ca-certificates.crt", /* Debian, Arch, Alpine */
		"/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora */
		"/etc/ssl/ca-bundle.pem",	      /* SUSE */
		"/etc/ssl/cert.pem",
	};

	for (size_t i = 0; i < ARRAY_LEN(bundles); i++)
		if (access(bundles[i], R_OK) == 0)
			return bundles[i];
	return NULL;
}
