/*
 * Requests to a server, one at a time, each of which runs the loop until it is
 * over. The server is trusted with the key, and with no terminal or file.
 */
#pragma once

#include "client/dial.h"
#include "client/values.h"
#include "http/session.h"

/* clang-format off */
#define OPTIONS_SERVER \
	{"url", "URL", "The server (AIRLOCK_URL; default: http://127.0.0.1:8080)"}, \
	{"key-file", "FILE", "Holds the API key (default: AIRLOCK_API_KEY does)"}, \
	{"ca", "FILE", "Verify the server by these roots, in PEM (AIRLOCK_CA)"}, \
	{"plain-http", NULL, "Send the key to another machine without TLS"}
/* clang-format on */
#define OPTION_JSON(what)                                                      \
	{                                                                      \
		"json", NULL, "Print " what " as JSON"                         \
	}

#define API_ANSWER_MAX (64 * MIB)

struct api {
	struct loop *loop;
	const struct cli_args *args;
	struct origin origin;
	struct buf key;
	struct http_session *session; /* or NULL */
};

/* Reads OPTIONS_SERVER. Needs api_close() whatever the result. */
MUST_CHECK int api_open(struct api *a, const struct cli_args *args,
			struct err *e);
/* A second way to the same server, which works while the first is busy. */
void api_share(const struct api *a, struct api *out);
/* Harmless if zeroed. */
void api_close(struct api *a);

struct api_request {
	const char *method, *path;
	const json_t *body; /* or NULL */
	/* Instead of JSON, a body is read from, or written to, such a file. */
	const int *source, *sink;
};

/*
 * A refusal is an error with the server's words; 404 is ERR_NOT_FOUND. *out,
 * unless out is NULL, is a new object.
 */
MUST_CHECK int api_call(struct api *a, const struct api_request *request,
			json_t **out, struct err *e);

/* Calls visit for each item of a list that has pages. */
MUST_CHECK int api_each(struct api *a, const char *path,
			int (*visit)(void *arg, json_t *item, struct err *e),
			void *arg, struct err *e);

/* Waits for the operation that a 202 names. Fails unless it succeeds. */
MUST_CHECK int api_await(struct api *a, const json_t *accepted, json_t **out,
			 struct err *e);

/* A text as part of a path or a query, for the caller to free(). */
MUST_CHECK char *api_escape(const char *text);

/* For streams of the caller's own. The bearer may be empty. */
void api_head(const struct api *a, const char *method, const char *path,
	      struct slice bearer, struct http_msg *out);
MUST_CHECK int api_stream(struct api *a, struct http_stream **out,
			  struct err *e);
/* Turns an answer that is no success into an error. Returns -1. */
int api_refusal(uint16_t status, struct slice body, struct err *e);
