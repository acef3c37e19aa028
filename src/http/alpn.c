#include "http/alpn.h"

#include <openssl/ssl.h>

#include "base/slice.h"

static int on_offer(UNUSED SSL *ssl, const uint8_t **out, uint8_t *out_len,
		    const uint8_t *offer, unsigned offer_len, UNUSED void *arg)
{
	const struct slice ours = S(ALPN_HTTP2 ALPN_HTTP1);

	return SSL_select_next_proto((uint8_t **)out, out_len, ours.ptr,
				     (unsigned)ours.len, offer,
				     offer_len) == OPENSSL_NPN_NEGOTIATED
		       ? SSL_TLSEXT_ERR_OK
		       : SSL_TLSEXT_ERR_NOACK;
}

void alpn_serve(SSL_CTX *context)
{
	SSL_CTX_set_alpn_select_cb(context, on_offer, NULL);
}

bool alpn_chose_http2(const SSL *ssl)
{
	const uint8_t *name = NULL;
	unsigned len = 0;

	SSL_get0_alpn_selected(ssl, &name, &len);
	return slice_eq(slice_of(name, len), S("h2"));
}
