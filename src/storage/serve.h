/* The jobs of wire/storage.h. Each runs until its caller leaves. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/reader.h"

/* These take the state folder and the job's argument, and return a status. */
int serve_secrets(const char *home, const char *nothing);
int serve_watch(const char *home, const char *nothing);
int serve_blobs(const char *home, const char *tenant);

/* Fills the answer to one request, whose fields are not trusted. */
typedef int serve_fn(void *owner, int type, struct reader *fields,
		     struct buf *answer, struct err *e);
int serve_requests(serve_fn *serve, void *owner);

#define err_malformed(e) err_set(e, ERR_FAILED, "a malformed request")
