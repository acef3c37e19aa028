/* Blobs as objects, under PREFIX/snapshots/TENANT as they are in a folder. */
#pragma once

#include "base/stores.h"
#include "store/blob.h"

/*
 * Those of stores->blobs. S3 has no locks, so holds are kept in the database if
 * that is PostgreSQL, and else in the state folder.
 */
MUST_CHECK int blobs_open_s3(int home, const struct stores *stores,
			     const char *tenant, struct blobs **out,
			     struct err *e);
