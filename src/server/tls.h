/* The listener's certificate. */
#pragma once

#include <openssl/types.h>

#include "sandbox/settings.h"

/* That of server/e2b/local_tls.h. NULL if it has not been made. */
SSL_CTX *tls_load_local(const struct settings *s);

/* *out stays NULL if the settings name none. */
MUST_CHECK int tls_load(const struct settings *s, SSL_CTX **out, struct err *e);
