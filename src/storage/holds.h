/* Holds on blobs that several machines share, as rows in PostgreSQL. */
#pragma once

#include "store/blob.h"

/*
 * Has no content: no get, put, remove or list. Connects when first needed. Once
 * holds have been lost with a connection, hold() and sync() fail until
 * release_all().
 */
MUST_CHECK struct blobs *holds_new(const char *url, const char *tenant);
