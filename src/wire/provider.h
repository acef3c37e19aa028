/*
 * What the vault asks of airlock-provider, which turns one source into a value.
 * It starts with no arguments and a stream socket as PROVIDER_FD, reads one
 * frame of wire/channel.h, sends one, and exits. Its standard output and error
 * say nothing. It has parsed a server's bytes, so the vault distrusts it.
 */
#pragma once

#include "base/reader.h"
#include "wire/source.h"

#define PROVIDER_PROGRAM "airlock-provider"
#define PROVIDER_FD 0
#define PROVIDER_REQUEST_MAX (2 * MIB)
#define PROVIDER_ANSWER_MAX (64 * KIB)
#define PROVIDER_VALUE_MAX (16 * KIB)
/* It answers within this time. Allow a little more, and then close. */
#define PROVIDER_MS 30000

enum provider_frame {
	/* str16 source, str16 login, str32 settings, be32 time allowed in ms */
	PROVIDER_REQUEST = 1,
	/*
	 * str16 value, be64 expiry, str16 refresh token, u8 enum err_code,
	 * str16 the error's text
	 */
	PROVIDER_ANSWER,
};

struct provider_request {
	struct slice source; /* encoded */
	/* If source_needs_login(): an AWS value, or a token of Vault's. */
	struct slice login;
	/* From settings_encode(), for the way out; empty for the defaults. */
	struct slice settings;
	uint32_t limit_ms; /* 0 for PROVIDER_MS, which is also the most */
};

struct provider_answer {
	struct slice value;  /* empty if it failed */
	uint64_t expires_ms; /* by the wall clock; 0 if the source sets none */
	/*
	 * Unless empty, the source's own is spent: store this one, even if
	 * there is no value.
	 */
	struct slice refresh_token;
	/*
	 * If it failed. Printable ASCII with no secret. ERR_UNAVAILABLE and
	 * ERR_TIMEOUT may pass; the others need the operator.
	 */
	struct err error;
};

/* out must be wiped. What is read borrows from the frame. */
void provider_request_write(const struct provider_request *r, struct buf *out);
MUST_CHECK int provider_request_read(struct reader *in,
				     struct provider_request *out,
				     struct err *e);
void provider_answer_write(const struct provider_answer *a, struct buf *out);
MUST_CHECK int provider_answer_read(struct reader *in,
				    struct provider_answer *out, struct err *e);
