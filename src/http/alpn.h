/* Agreeing on a version of HTTP in the TLS handshake (RFC 7301). */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>

#define ALPN_HTTP2 "\x02h2"
#define ALPN_HTTP1 "\x08http/1.1"

/* Has a server pick HTTP/2 if it is offered, and else HTTP/1.1. */
void alpn_serve(SSL_CTX *context);
/* For one connection of that server: this protocol instead, or none if NULL. */
void alpn_serve_only(SSL *ssl, const char *protocol);
bool alpn_chose_http2(const SSL *ssl);
