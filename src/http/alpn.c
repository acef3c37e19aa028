#include "http/alpn.h"

#include <openssl/ssl.h>

#include "base/slice.h"

static int on_offer(SSL *ssl, const uint8_t **out, uint8_t *out_len,
		    const uint8_t *offer, unsigned offer_len, UNUSED void *arg)
{
	const char *only = SSL_get_app_data(ssl);
	struct slice ours =
		slice_str(only != NULL ? only : ALPN_HTTP2 ALPN_HTTP1);

	if (ours.len == 0)
		return SSL_TLSEXT_ERR_NOACK;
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

void alpn_serve_only(SSL *ssl, const char *protocol)
{
	SSL_set_app_data(ssl, protocol != NULL ? protocol : "");
}

bool alpn_chose_http2(const SSL *ssl)
{
	const uint8_t *name = NULL;
	unsigned len = 0;

	SSL_get0_alpn_selected(ssl, &name, &len);
	return slice_eq(slice_of(name, len), S("h2"));
}
