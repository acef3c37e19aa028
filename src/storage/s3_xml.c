#include "storage/s3_xml.h"

#include <stdio.h>
#include <time.h>

#define CODE_LEN 64
#define NAME_LEN 255
#define NS_PER_S 1000000000U

/* Moves past the next such text, and gives what came before it. */
static bool pass(struct slice *rest, const char *text, struct slice *before)
{
	const uint8_t *at =
		rest->len > 0 ? memmem(rest->ptr, rest->len, text, strlen(text))
			      : NULL;

	if (at == NULL)
		return false;
	*before = slice_head(*rest, (size_t)(at - rest->ptr));
	*rest = slice_skip(*rest, before->len + strlen(text));
	return true;
}

/* Text cannot hold a "<", so a tag is never mistaken. Moves past the element.
 */
static bool next_element(struct slice *rest, const char *name,
			 struct slice *content)
{
	char open[32], close[32];
	struct slice after = *rest, skipped;

	snprintf(open, sizeof(open), "<%s>", name);
	snprintf(close, sizeof(close), "</%s>", name);
	if (!pass(&after, open, &skipped) || !pass(&after, close, content))
		return false;
	*rest = after;
	return true;
}

static struct slice element(struct slice xml, const char *name)
{
	struct slice content = {0};

	return next_element(&xml, name, &content) ? content : S("");
}

bool s3_name_ok(struct slice name)
{
	for (size_t i = 0; i < name.len; i++)
		if (!ascii_is_alnum(name.ptr[i]) &&
		    !slice_has(S("._-"), name.ptr[i]))
			return false;
	return name.len > 0 && name.len <= NAME_LEN && name.ptr[0] != '.';
}

struct slice s3_error_code(struct slice xml)
{
	struct slice code = element(xml, "Code");

	return s3_name_ok(code) && code.len <= CODE_LEN ? code : S("");
}

/* Such as 2009-10-12T17:50:30.000Z. */
static bool read_time(struct slice s, uint64_t *ns)
{
	char text[48];
	struct tm tm = {0};
	const char *rest = slice_to_str(s, text, sizeof(text))
				   ? strptime(text, "%Y-%m-%dT%H:%M:%S", &tm)
				   : NULL;
	time_t seconds = rest != NULL ? timegm(&tm) : -1;

	if (seconds < 0 || seconds > UINT32_MAX)
		return false;
	*ns = (uint64_t)seconds * NS_PER_S;
	rest += *rest == '.';
	for (uint64_t unit = NS_PER_S / 10; *rest >= '0' && *rest <= '9';
	     unit /= 10)
		*ns += unit * (uint64_t)(*rest++ - '0');
	return true;
}

static bool unescape(struct slice s, struct buf *out)
{
	static const char *const entities[][2] = {
		{"amp", "&"},  {"lt", "<"},   {"gt", ">"},  {"quot", "\""},
		{"apos", "'"}, {"#34", "\""}, {"#39", "'"},
	};

	while (slice_has(s, '&')) {
		size_t i = 0;

		buf_put(out, slice_cut(&s, '&'));

		struct slice name = slice_cut(&s, ';');
		while (i < ARRAY_LEN(entities) &&
		       !slice_eq(name, slice_str(entities[i][0])))
			i++;
		if (i == ARRAY_LEN(entities))
			return false;
		buf_str(out, entities[i][1]);
	}
	buf_put(out, s);
	return !out->bad;
}

static int malformed(struct err *e)
{
	return err_set(e, ERR_FAILED, "its list of objects is malformed");
}

static int visit_entry(struct slice entry, struct slice prefix,
		       blob_visit *visit, void *arg, struct err *e)
{
	struct slice key = element(entry, "Key");
	struct slice own = slice_skip(key, prefix.len);
	char name[NAME_LEN + 1];
	struct blob_listed listed = {name};

	if (!slice_starts(key, prefix) ||
	    !slice_to_u64(element(entry, "Size"), UINT64_MAX, &listed.size) ||
	    !read_time(element(entry, "LastModified"), &listed.written_ns))
		return malformed(e);
	if (!s3_name_ok(own) || !slice_to_str(own, name, sizeof(name)))
		return 0;
	return visit(arg, &listed, e);
}

int s3_read_page(struct slice xml, struct slice prefix, blob_visit *visit,
		 void *arg, struct buf *token, struct err *e)
{
	struct slice more = element(xml, "IsTruncated"), rest = xml, entry;

	buf_clear(token);
	if (!slice_ends(slice_trim(xml), S("</ListBucketResult>")) ||
	    (!slice_eq(more, S("false")) &&
	     (!slice_eq(more, S("true")) ||
	      !unescape(element(xml, "NextContinuationToken"), token) ||
	      buf_len(token) == 0)))
		return malformed(e);
	while (next_element(&rest, "Contents", &entry))
		if (visit_entry(entry, prefix, visit, arg, e) < 0)
			return -1;
	return slice_holds(rest, S("<Contents")) ? malformed(e) : 0;
}
