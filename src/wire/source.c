#include "wire/source.h"

#include <limits.h>

#include "base/arena.h"
#include "base/json_scan.h"
#include "base/reader.h"

#define FORMAT 1
#define FIELD_MAX 256
#define ARN_MAX 2048
#define DIGITS S("0123456789")
#define GITHUB_API "https://api.github.com"

/* How a document gives a part. */
enum shape {
	SHAPE_LINE,   /* a string with no control character */
	SHAPE_TEXT,   /* any string */
	SHAPE_NUMBER, /* digits, in quotes or not */
	SHAPE_ID,     /* a line, or a number */
	SHAPE_LIST,   /* of strings */
	SHAPE_MAP,    /* likewise */
};

struct member {
	const char *name; /* NULL ends a list */
	enum source_part part;
	enum shape shape;
	bool required;
};

struct kind {
	const char *name;
	bool is_document;
	const struct member *members;
	int (*check)(const struct source *s, struct err *e);
};

static bool is_line(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (s.ptr[i] < ' ' || s.ptr[i] == 0x7f)
			return false;
	return true;
}

/* Whether s is not empty, and has only letters, digits and these marks. */
static bool is_word(struct slice s, const char *marks)
{
	for (size_t i = 0; i < s.len; i++)
		if (!ascii_is_alnum(s.ptr[i]) &&
		    !slice_has(slice_str(marks), s.ptr[i]))
			return false;
	return s.len > 0;
}

static bool is_number(struct slice s)
{
	uint64_t n;

	return slice_to_u64(s, INT64_MAX, &n);
}

/* An empty list would narrow nothing, which its writer cannot have meant. */
static bool holds_strings(struct slice json)
{
	struct slice key, value;
	size_t n = 0;

	if (!slice_eq(jscan_value(json), json))
		return false;
	for (; jscan_next(&json, &key, &value); n++)
		if (!jscan_is_string(value))
			return false;
	return n > 0;
}

static int wrong_shape(const struct member *m, struct err *e)
{
	static const char *const shapes[] = {
		[SHAPE_LINE] = "one line of text",
		[SHAPE_TEXT] = "text",
		[SHAPE_NUMBER] = "a whole number",
		[SHAPE_ID] = "a whole number or one line of text",
		[SHAPE_LIST] = "a list of one or more strings",
		[SHAPE_MAP] = "an object of one or more strings",
	};

	return err_set(e, ERR_INVALID, "%s must be %s", m->name,
		       shapes[m->shape]);
}

static bool has_shape(struct slice part, enum shape shape)
{
	switch (shape) {
	case SHAPE_TEXT:
		return !slice_has(part, '\0');
	case SHAPE_NUMBER:
		return is_number(part);
	case SHAPE_LIST:
		return jscan_is_array(part) && holds_strings(part);
	case SHAPE_MAP:
		return jscan_is_object(part) && holds_strings(part);
	default:
		return is_line(part);
	}
}

static int check_file(const struct source *s, struct err *e)
{
	struct slice path = s->parts[SOURCE_TARGET];

	if (!slice_starts(path, S("/")) || path.len >= PATH_MAX)
		return err_set(e, ERR_INVALID,
			       "file: takes an absolute path, such as "
			       "file:/run/secrets/token");
	return 0;
}

static int check_command(const struct source *s, struct err *e)
{
	if (slice_trim(s->parts[SOURCE_TARGET]).len == 0)
		return err_set(e, ERR_INVALID, "the command is missing");
	return 0;
}

/* arn:PARTITION:secretsmanager:REGION:ACCOUNT:secret:NAME */
int source_arn_parse(struct slice text, struct source_arn *out, struct err *e)
{
	struct slice name = text, word[6];
	uint8_t room[HOST_NAME_LEN];
	struct buf host = buf_over(room, sizeof(room));

	for (size_t i = 0; i < ARRAY_LEN(word); i++)
		word[i] = slice_cut(&name, ':');
	bool china = slice_eq(word[1], S("aws-cn"));
	if (text.len > ARN_MAX || !slice_eq(word[0], S("arn")) ||
	    !slice_eq(word[2], S("secretsmanager")) || !is_word(word[3], "-") ||
	    word[3].len > HOST_LABEL_LEN || word[4].len != 12 ||
	    !is_number(word[4]) || !slice_eq(word[5], S("secret")) ||
	    !is_word(name, "/_+=.@-"))
		return err_set(
			e, ERR_INVALID,
			"a secret's ARN looks like arn:aws:secretsmanager:us-east-1:123456789012:secret:NAME");
	if (!china && !slice_eq(word[1], S("aws")) &&
	    !slice_eq(word[1], S("aws-us-gov")))
		return err_set(
			e, ERR_INVALID,
			"the ARN's partition must be aws, aws-cn or aws-us-gov");
	/* secretsmanager.s3.amazonaws.com would be somebody's bucket. */
	if (slice_starts_nocase(word[3], S("s3")) || !slice_has(word[3], '-') ||
	    !slice_has(DIGITS, word[3].ptr[word[3].len - 1]))
		return err_set(e, ERR_INVALID,
			       "the ARN's region must look like us-east-1");
	out->region = word[3];
	buf_printf(&host, "secretsmanager.%.*s.amazonaws.com%s",
		   SLICE_FMT(out->region), china ? ".cn" : "");
	return host_parse(buf_slice(&host), &out->host, e);
}

static int check_aws(const struct source *s, struct err *e)
{
	struct source_arn arn;

	return source_arn_parse(s->parts[SOURCE_TARGET], &arn, e);
}

static int read_url(const struct source *s, const char *what, struct url *out,
		    struct err *e)
{
	struct slice text = s->parts[SOURCE_TARGET];

	if (!slice_starts_nocase(text, S("https://")))
		return err_set(e, ERR_INVALID, "%s must start with https://",
			       what);
	return url_parse(text, what, out, e);
}

/* One spelling for each path, so that none escapes a granted prefix. */
static bool is_plain_path(struct slice path)
{
	for (struct slice rest = slice_skip(path, 1); rest.len > 0;) {
		struct slice segment = slice_cut(&rest, '/');

		if (!is_word(segment, "_+=.@~-") || slice_eq(segment, S(".")) ||
		    slice_eq(segment, S("..")))
			return false;
	}
	return true;
}

static int check_hashicorp(const struct source *s, struct err *e)
{
	const struct slice version = S("?version=");
	struct url url;

	if (read_url(s, "the URL", &url, e) < 0)
		return -1;
	if (!slice_starts(url.path, S("/v1/")) ||
	    slice_ends(url.path, S("/")) || !is_plain_path(url.path))
		return err_set(
			e, ERR_INVALID,
			"the URL must be the secret's in Vault's API, such as https://vault.example.com/v1/secret/data/NAME, with only letters, digits and _+=.@~- between its slashes");
	if (url.query.len > 0 &&
	    (!slice_starts(url.query, version) ||
	     !is_number(slice_skip(url.query, version.len))))
		return err_set(e, ERR_INVALID,
			       "the URL's only query is ?version=NUMBER");
	return 0;
}

static int check_oauth2(const struct source *s, struct err *e)
{
	struct slice auth = s->parts[SOURCE_CLIENT_AUTH];
	struct url url;

	if (auth.len > 0 && !slice_eq(auth, S("basic")) &&
	    !slice_eq(auth, S("post")))
		return err_set(e, ERR_INVALID,
			       "client_auth must be basic or post");
	if (s->parts[SOURCE_CLIENT_SECRET].len == 0 &&
	    s->parts[SOURCE_REFRESH_TOKEN].len == 0)
		return err_set(e, ERR_INVALID,
			       "give client_secret, refresh_token or both");
	return read_url(s, "token_url", &url, e);
}

static int check_github_app(const struct source *s, struct err *e)
{
	struct url url;

	if (!slice_holds(s->parts[SOURCE_PRIVATE_KEY], S("PRIVATE KEY-----")))
		return err_set(
			e, ERR_INVALID,
			"private_key must be the text of the app's .pem file, not its path");
	if (read_url(s, "api_url", &url, e) < 0)
		return -1;
	if (url.query.len > 0)
		return err_set(e, ERR_INVALID, "api_url has no query");
	return 0;
}

static const struct member file_members[] = {
	{"the path", SOURCE_TARGET, SHAPE_LINE, true},
	{0},
};

static const struct member command_members[] = {
	{"the command", SOURCE_TARGET, SHAPE_TEXT, true},
	{0},
};

static const struct member manager_members[] = {
	{"the secret's ARN or URL", SOURCE_TARGET, SHAPE_LINE, true},
	{"the field", SOURCE_FIELD, SHAPE_LINE},
	{0},
};

static const struct member oauth2_members[] = {
	{"token_url", SOURCE_TARGET, SHAPE_LINE, true},
	{"client_id", SOURCE_CLIENT_ID, SHAPE_ID, true},
	{"client_secret", SOURCE_CLIENT_SECRET, SHAPE_LINE},
	{"client_auth", SOURCE_CLIENT_AUTH, SHAPE_LINE},
	{"refresh_token", SOURCE_REFRESH_TOKEN, SHAPE_LINE},
	{"scope", SOURCE_SCOPE, SHAPE_LINE},
	{"audience", SOURCE_AUDIENCE, SHAPE_LINE},
	{"resource", SOURCE_RESOURCE, SHAPE_LINE},
	{0},
};

static const struct member github_app_members[] = {
	{"app_id", SOURCE_APP_ID, SHAPE_ID, true},
	{"installation_id", SOURCE_INSTALLATION_ID, SHAPE_NUMBER, true},
	{"private_key", SOURCE_PRIVATE_KEY, SHAPE_TEXT, true},
	{"repositories", SOURCE_REPOSITORIES, SHAPE_LIST},
	{"permissions", SOURCE_PERMISSIONS, SHAPE_MAP},
	{"api_url", SOURCE_TARGET, SHAPE_LINE},
	{0},
};

static const struct kind kinds[SOURCE_KINDS] = {
	[SOURCE_FILE] = {"file", false, file_members, check_file},
	[SOURCE_COMMAND] = {"command", false, command_members, check_command},
	[SOURCE_AWS] = {"aws-secrets-manager", false, manager_members,
			check_aws},
	[SOURCE_HASHICORP] = {"hashicorp-vault", false, manager_members,
			      check_hashicorp},
	[SOURCE_OAUTH2] = {"oauth2", true, oauth2_members, check_oauth2},
	[SOURCE_GITHUB_APP] = {"github-app", true, github_app_members,
			       check_github_app},
};

static int check(const struct source *s, struct err *e)
{
	struct source unknown = *s;

	for (const struct member *m = kinds[s->kind].members; m->name; m++) {
		struct slice part = s->parts[m->part];

		if (part.len == 0 && m->required)
			return err_set(e, ERR_INVALID, "%s is missing",
				       m->name);
		if (part.len > 0 && !has_shape(part, m->shape))
			return wrong_shape(m, e);
		unknown.parts[m->part] = S("");
	}
	for (size_t i = 0; i < SOURCE_PARTS; i++)
		if (unknown.parts[i].len > 0)
			return err_set(e, ERR_INVALID,
				       "the source has a part of another kind");
	if (s->parts[SOURCE_FIELD].len > FIELD_MAX)
		return err_set(e, ERR_INVALID,
			       "the field's name is over %d bytes", FIELD_MAX);
	return kinds[s->kind].check(s, e);
}

int source_encode(const struct source *s, struct buf *out, struct err *e)
{
	size_t before = buf_len(out);

	if (check(s, e) < 0)
		return -1;
	buf_u8(out, FORMAT);
	buf_u8(out, (uint8_t)s->kind);
	for (size_t i = 0; i < SOURCE_PARTS; i++) {
		if (s->parts[i].len == 0)
			continue;
		buf_u8(out, (uint8_t)i);
		buf_str16(out, s->parts[i]);
	}
	if (out->bad || buf_len(out) - before > SOURCE_MAX)
		return err_set(e, ERR_LIMIT, "the source is over %zu bytes",
			       SOURCE_MAX);
	return 0;
}

int source_decode(struct slice encoded, struct source *out, struct err *e)
{
	struct reader r = rd_new(encoded);
	uint8_t format = rd_u8(&r), kind = rd_u8(&r);

	*out = (struct source){kind};
	for (size_t least = 0; rd_more(&r);) {
		size_t part = rd_u8(&r);
		struct slice text = rd_str16(&r);

		if (part < least || part >= SOURCE_PARTS || text.len == 0)
			r.bad = true;
		else
			out->parts[part] = text;
		least = part + 1;
	}
	if (r.bad || format != FORMAT || kind == 0 || kind >= SOURCE_KINDS ||
	    encoded.len > SOURCE_MAX)
		return err_set(
			e, ERR_INVALID,
			"the source is malformed, or is from a later airlock");
	return check(out, e);
}

/* 0 if there is none. */
static enum source_kind find_kind(struct slice name, bool is_document)
{
	for (enum source_kind k = SOURCE_FILE; k < SOURCE_KINDS; k++)
		if (kinds[k].is_document == is_document &&
		    slice_eq(name, slice_str(kinds[k].name)))
			return k;
	return 0;
}

int source_from_reference(struct slice text, struct buf *out, struct err *e)
{
	struct source s = {find_kind(slice_cut(&text, ':'), false)};

	if (s.kind == 0)
		return err_set(
			e, ERR_INVALID,
			"a source starts with file:, command:, aws-secrets-manager: or hashicorp-vault:");
	s.parts[SOURCE_TARGET] = text;
	if (!source_is_local(&s) && slice_has(text, '#')) {
		s.parts[SOURCE_TARGET] = slice_cut(&text, '#');
		s.parts[SOURCE_FIELD] = text;
		if (text.len == 0)
			return err_set(e, ERR_INVALID,
				       "a field's name must follow the #");
	}
	return source_encode(&s, out, e);
}

/* Does not quote the key, which may be a secret in the wrong place. */
static int unknown_member(const struct kind *k, struct err *e)
{
	uint8_t room[256];
	struct buf names = buf_over(room, sizeof(room));

	for (const struct member *m = k->members; m->name != NULL; m++)
		buf_printf(&names, "%s%s", m > k->members ? ", " : "", m->name);
	return err_set(e, ERR_INVALID,
		       "the document has an unknown key; those of %s are %.*s",
		       k->name, SLICE_FMT(buf_slice(&names)));
}

static int read_member(struct source *s, struct slice key, struct slice value,
		       struct arena *a, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(SOURCE_DOCUMENT_MAX);
	const struct member *m = kinds[s->kind].members;

	while (m->name != NULL && !jscan_equals(key, slice_str(m->name)))
		m++;
	if (m->name == NULL)
		return unknown_member(&kinds[s->kind], e);
	if (s->parts[m->part].len > 0)
		return err_set(e, ERR_INVALID, "%s is given twice", m->name);
	if (m->shape == SHAPE_LIST || m->shape == SHAPE_MAP ||
	    (m->shape >= SHAPE_NUMBER && is_number(value)))
		s->parts[m->part] = value;
	else if (!jscan_string(&text, value))
		return wrong_shape(m, e);
	else if (buf_len(&text) == 0)
		return err_set(e, ERR_INVALID, "%s is empty", m->name);
	else
		s->parts[m->part] = arena_copy(a, buf_slice(&text));
	return 0;
}

int source_from_document(struct slice type, struct slice json, struct buf *out,
			 struct err *e)
{
	AUTO(arena_fini) struct arena arena = {0};
	struct source s = {find_kind(type, true)};
	struct slice key, value;

	if (s.kind == 0)
		return err_set(e, ERR_INVALID,
			       "the type must be oauth2 or github-app");
	if (json.len > SOURCE_DOCUMENT_MAX)
		return err_set(e, ERR_LIMIT, "the document is over %zu bytes",
			       SOURCE_DOCUMENT_MAX);
	json = jscan_value(json);
	if (!jscan_is_object(json))
		return err_set(
			e, ERR_INVALID,
			"the document is not a JSON object; a line end in a string is written \\n");
	while (jscan_next(&json, &key, &value))
		if (read_member(&s, key, value, &arena, e) < 0)
			return -1;
	if (s.kind == SOURCE_GITHUB_APP && s.parts[SOURCE_TARGET].len == 0)
		s.parts[SOURCE_TARGET] = S(GITHUB_API);
	return source_encode(&s, out, e);
}

bool source_has_type(struct slice type)
{
	return find_kind(type, true) != 0;
}

const char *source_kind_name(enum source_kind kind)
{
	return kinds[kind].name;
}

bool source_is_local(const struct source *s)
{
	return s->kind == SOURCE_FILE || s->kind == SOURCE_COMMAND;
}

bool source_needs_login(const struct source *s)
{
	return s->kind == SOURCE_AWS || s->kind == SOURCE_HASHICORP;
}

struct endpoint source_server(const struct source *s)
{
	struct source_arn arn;
	struct url url;
	struct err e;

	if (s->kind == SOURCE_AWS) {
		REQUIRE(source_arn_parse(s->parts[SOURCE_TARGET], &arn, &e) ==
			0);
		return (struct endpoint){arn.host, PORT_HTTPS};
	}
	REQUIRE(read_url(s, "", &url, &e) == 0);
	return url.to;
}

void source_describe(const struct source *s, struct buf *out)
{
	struct slice rest = s->parts[SOURCE_TARGET], shown = rest;

	if (s->kind == SOURCE_COMMAND) {
		rest = slice_trim(rest);
		shown = slice_cut(&rest, ' ');
		if (!is_word(shown, "/_.-")) /* such as TOKEN=... */
			shown = S("...");
	} else if (s->kind == SOURCE_OAUTH2) {
		shown = slice_cut(&rest, '?');
	}
	buf_printf(out, "%s:%.*s", kinds[s->kind].name, SLICE_FMT(shown));
	if (s->parts[SOURCE_FIELD].len > 0)
		buf_printf(out, "#%.*s", SLICE_FMT(s->parts[SOURCE_FIELD]));
}

static bool has_plain_path(struct slice text)
{
	struct url url;
	struct err e;

	return url_parse(text, "", &url, &e) == 0 && is_plain_path(url.path);
}

bool source_is_under(const struct source *s, struct slice prefix)
{
	struct slice target = s->parts[SOURCE_TARGET];
	struct slice kind = slice_cut(&prefix, ':');

	if (source_is_local(s) ||
	    !slice_eq(kind, slice_str(kinds[s->kind].name)) ||
	    prefix.len == 0 || !slice_starts(target, prefix) ||
	    (s->kind != SOURCE_AWS && !has_plain_path(target)))
		return false;
	struct slice rest = slice_skip(target, prefix.len);
	return rest.len == 0 || slice_has(S("/?"), rest.ptr[0]) ||
	       slice_ends(prefix, S("/")) || slice_ends(prefix, S(":"));
}
