/* The listener's certificate. */
#pragma once

#include <openssl/types.h>

#include "sandbox/settings.h"

/* *out stays NULL if the settings name none. */
MUST_CHECK int tls_load(const struct settings *s, SSL_CTX **out, struct err *e);
