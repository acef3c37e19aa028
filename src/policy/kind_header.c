/*
 * A secret in a header. People paste secrets into formats by mistake, so no
 * error here quotes one.
 */
#include "base/text.h"
#include "policy/field.h"
#include "policy/model.h"

#define FORMAT_LEN 1024

/* These steer the message or the platform, so they never reach the origin. */
static bool is_reserved_header(const char *name)
{
	static const char *const reserved[] = {
		"connection",
		"content-length",
		"host",
		"http2-settings",
		"keep-alive",
		"proxy-authenticate",
		"proxy-authorization",
		"proxy-connection",
		"space-credential",
		"te",
		"trailer",
		"transfer-encoding",
		"upgrade",
	};

	for (size_t i = 0; i < ARRAY_LEN(reserved); i++)
		if (strcmp(name, reserved[i]) == 0)
			return true;
	return slice_starts(slice_str(name), S("x-space-"));
}

static int read_header(const struct doc *d, struct arena *arena,
		       struct binding *b, struct err *e)
{
	struct slice name;

	if (field_text(d, FIELD_NAME_LEN, &name, e) < 0)
		return -1;
	if (!field_is_word(name, "!#$%&'*+-.^_`|~")) /* RFC 9110, 5.6.2 */
		return doc_fail(
			d, e,
			"write the header's name alone, in ASCII with no space or colon, as in Authorization");
	b->header = field_lower(arena, name);
	if (is_reserved_header(b->header))
		return doc_fail(
			d, e,
			"\"%s\" cannot carry a credential; use another header",
			b->header);
	return 0;
}

static int read_format(const struct doc *d, struct arena *arena,
		       struct binding *b, struct err *e)
{
	struct slice text;

	if (d->kind == DOC_MAP)
		return doc_fail(d, e, "quote it, as in \"" SECRET_MARK "\"");
	if (field_text(d, FORMAT_LEN, &text, e) < 0)
		return -1;

	const char *format = arena_str(arena, slice_trim(text));
	const char *mark = strstr(format, SECRET_MARK);

	if (mark == NULL || strstr(mark + 1, SECRET_MARK) != NULL)
		return doc_fail(d, e,
				"must hold " SECRET_MARK
				" once, as in \"Bearer " SECRET_MARK "\"");
	b->prefix = arena_str(arena, slice_of(format, (size_t)(mark - format)));
	b->suffix = mark + strlen(SECRET_MARK);
	return 0;
}

static int read_basic_user(const struct doc *d, struct arena *arena,
			   struct binding *b, struct err *e)
{
	bool empty = d->kind == DOC_SCALAR && d->text[0] == '\0';
	struct slice user = S("");

	if (!empty && field_text(d, FORMAT_LEN, &user, e) < 0)
		return -1;
	if (slice_has(user, ':')) /* RFC 7617, section 2 */
		return doc_fail(
			d, e,
			"give the user's name alone, with no colon; the secret is the password");
	b->basic_user = arena_str(arena, user);
	return 0;
}

static int read_binding(const struct doc *d, struct arena *arena,
			struct binding *b, struct err *e)
{
	static const char *const keys[] = {"header_name",
					   "credential_reference_id", "format",
					   "basic_user", NULL};
	const struct doc *header = NULL;
	const struct doc *format = doc_get(d, "format");
	const struct doc *user = doc_get(d, "basic_user");

	if (field_map(d, keys, e) < 0 ||
	    doc_require(d, "header_name", &header, e) < 0 ||
	    read_header(header, arena, b, e) < 0 ||
	    field_reference(d, arena, &b->reference, e) < 0)
		return -1;
	b->prefix = b->suffix = "";
	if (format != NULL && user != NULL)
		return doc_fail(d, e, "give format or basic_user, not both");
	if (format != NULL)
		return read_format(format, arena, b, e);
	return user != NULL ? read_basic_user(user, arena, b, e) : 0;
}

static void write_binding(struct buf *out, const struct binding *b)
{
	AUTO(buf_fini) struct buf format = buf_new(POLICY_TEXT_MAX);

	kind_put(out, "{\"header_name\": ", b->header);
	kind_put(out, ", \"credential_reference_id\": ", b->reference);
	if (b->basic_user != NULL) {
		kind_put(out, ", \"basic_user\": ", b->basic_user);
	} else if (b->prefix[0] != '\0' || b->suffix[0] != '\0') {
		buf_printf(&format, "%s" SECRET_MARK "%s", b->prefix,
			   b->suffix);
		buf_str(out, ", \"format\": ");
		text_json(out, buf_slice(&format));
	}
	buf_str(out, "}");
}

static bool same_form(const struct binding *a, const struct binding *b)
{
	if (a->basic_user != NULL || b->basic_user != NULL)
		return a->basic_user != NULL && b->basic_user != NULL &&
		       strcmp(a->basic_user, b->basic_user) == 0;
	return strcmp(a->prefix, b->prefix) == 0 &&
	       strcmp(a->suffix, b->suffix) == 0;
}

const struct kind kind_header = {
	.key = "credential_header_bindings",
	.is_list = true,
	.read = read_binding,
	.write = write_binding,
	.within = same_form,
};
