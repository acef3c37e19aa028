/*
 * A source: where a secret's value comes from, when the value itself is not
 * stored. It may hold secrets, so it is sealed like a value and written only to
 * wiped buffers. Pure. Distrusts every input; no error quotes a secret part.
 *
 * Encoded: u8 format (1), u8 kind, then for each part that is not empty, in
 * rising order, u8 part and str16 text.
 */
#pragma once

#include "base/buf.h"
#include "base/url.h"

#define SOURCE_MAX (16 * KIB) /* encoded; as much as can be sealed */
#define SOURCE_DOCUMENT_MAX (64 * KIB)

/* Both enums are stored: add only at the end. */
enum source_kind {
	SOURCE_FILE = 1,
	SOURCE_COMMAND,
	SOURCE_AWS,
	SOURCE_HASHICORP,
	SOURCE_OAUTH2,
	SOURCE_GITHUB_APP,
	SOURCE_KINDS,
};

enum source_part {
	SOURCE_TARGET, /* the path, command line, ARN or URL */
	SOURCE_FIELD,  /* which member of a JSON secret */
	SOURCE_CLIENT_ID,
	SOURCE_CLIENT_SECRET,
	SOURCE_CLIENT_AUTH, /* "basic" or "post" */
	SOURCE_REFRESH_TOKEN,
	SOURCE_SCOPE,
	SOURCE_AUDIENCE,
	SOURCE_RESOURCE,
	SOURCE_APP_ID,
	SOURCE_INSTALLATION_ID,
	SOURCE_PRIVATE_KEY,
	SOURCE_REPOSITORIES, /* a JSON array */
	SOURCE_PERMISSIONS,  /* a JSON object */
	SOURCE_PARTS,
};

struct source {
	enum source_kind kind;
	struct slice parts[SOURCE_PARTS]; /* borrowed */
};

/*
 * Each appends an encoded source. A reference is file:PATH, command:LINE,
 * aws-secrets-manager:ARN[#FIELD] or hashicorp-vault:URL[#FIELD]. A document is
 * JSON, and its type "oauth2" or "github-app".
 */
MUST_CHECK int source_from_reference(struct slice text, struct buf *out,
				     struct err *e);
MUST_CHECK int source_from_document(struct slice type, struct slice json,
				    struct buf *out, struct err *e);
/* Whether source_from_document() knows the type. */
bool source_has_type(struct slice type);

/* Checks all that the two above do. *out borrows from encoded. */
MUST_CHECK int source_decode(struct slice encoded, struct source *out,
			     struct err *e);
/* To store a rotated token: decode, set SOURCE_REFRESH_TOKEN, and encode. */
MUST_CHECK int source_encode(const struct source *s, struct buf *out,
			     struct err *e);

/* As a reference or a type spells it. */
const char *source_kind_name(enum source_kind kind);

/* Whether it reads a file or runs a command: only the operator may name it. */
bool source_is_local(const struct source *s);
/* Whether its provider must be given a login, which is another secret. */
bool source_needs_login(const struct source *s);
/* The server that it, and its login, are sent to. Not for a local one. */
struct endpoint source_server(const struct source *s);

/*
 * Appends KIND:TARGET[#FIELD], which holds no secret part. For a command, only
 * its first word, since the rest may be one.
 */
void source_describe(const struct source *s, struct buf *out);

/*
 * Whether s lies under a KIND:TARGET, such as oauth2:https://login.example.com
 * or hashicorp-vault:https://vault.example.com/v1/secret/data/acme, which does
 * not cover .../acme2. Never if s is local, or its path has a second spelling.
 */
bool source_is_under(const struct source *s, struct slice prefix);

/* The parts of a Secrets Manager ARN that say where to ask. */
struct source_arn {
	struct slice region;
	struct host host;
};

MUST_CHECK int source_arn_parse(struct slice text, struct source_arn *out,
				struct err *e);
