#include "server/envd/multipart.h"

#define HEAD_MAX (16 * KIB)
#define HELD_MAX (60 * KIB)
#define OPENING "\r\n--"

/* The offset of part, or s.len. */
static size_t offset_of(struct slice s, struct slice part)
{
	const uint8_t *at =
		s.len > 0 ? memmem(s.ptr, s.len, part.ptr, part.len) : NULL;

	return at != NULL ? (size_t)(at - s.ptr) : s.len;
}

/*
 * Takes a parameter's value, and the ";" after it. Browsers leave a backslash
 * as it is, so it escapes only a quote or another.
 */
static bool take_value(struct slice *rest, struct buf *out)
{
	if (!slice_starts(*rest, S("\""))) {
		buf_put(out, slice_trim(slice_cut(rest, ';')));
		return true;
	}
	for (*rest = slice_skip(*rest, 1); rest->len > 0;
	     *rest = slice_skip(*rest, 1)) {
		if (slice_starts(*rest, S("\"")))
			return slice_eq(slice_trim(slice_cut(rest, ';')),
					S("\""));
		if (slice_starts(*rest, S("\\\"")) ||
		    slice_starts(*rest, S("\\\\")))
			*rest = slice_skip(*rest, 1);
		buf_put(out, slice_head(*rest, 1));
	}
	return false;
}

/* From a field such as `a; name=value`. Leaves *out empty if it has none. */
static bool read_parameter(struct slice field, struct slice wanted, char *out,
			   size_t size)
{
	char room[PATH_MAX];

	out[0] = '\0';
	slice_cut(&field, ';');
	while (field.len > 0) {
		struct slice name = slice_trim(slice_cut(&field, '='));
		struct buf value = buf_over(room, sizeof(room));

		field = slice_trim(field);
		if (!take_value(&field, &value) || value.bad)
			return false;
		if (slice_eq_nocase(name, wanted))
			return slice_to_str(buf_slice(&value), out, size);
	}
	return true;
}

int multipart_init(struct multipart *m, struct slice content_type,
		   struct err *e)
{
	*m = (struct multipart){.delimiter = OPENING,
				.held = buf_new(HELD_MAX)};
	char *boundary = m->delimiter + strlen(OPENING);

	if (!read_parameter(content_type, S("boundary"), boundary,
			    MULTIPART_BOUNDARY_MAX + 1) ||
	    boundary[0] == '\0')
		return err_set(
			e, ERR_INVALID,
			"Content-Type must have a boundary of 1 to %d bytes",
			MULTIPART_BOUNDARY_MAX);
	/* The first delimiter need not follow a line. */
	buf_put(&m->held, S("\r\n"));
	return 0;
}

void multipart_fini(struct multipart *m)
{
	buf_fini(&m->held);
}

/* It begins with what is left of the delimiter's line. */
static int parse_head(struct multipart *m, struct slice head, struct err *e)
{
	m->name[0] = m->filename[0] = '\0';
	if (slice_trim(slice_cut(&head, '\n')).len > 0)
		return err_set(e, ERR_INVALID,
			       "the form's boundary occurs within a part");
	while (head.len > 0) {
		struct slice line = slice_trim(slice_cut(&head, '\n'));

		if (slice_eq_nocase(slice_cut(&line, ':'),
				    S("content-disposition")) &&
		    (!read_parameter(line, S("name"), m->name,
				     sizeof(m->name)) ||
		     !read_parameter(line, S("filename"), m->filename,
				     sizeof(m->filename))))
			return err_set(
				e, ERR_INVALID,
				"a part's Content-Disposition is malformed or too long");
	}
	return MULTIPART_PART;
}

static int read_head(struct multipart *m, struct slice held, struct err *e)
{
	struct slice end = S("\r\n\r\n"), most = slice_head(held, HEAD_MAX);
	size_t len = offset_of(most, end);

	if (slice_starts(held, S("--"))) {
		m->place = MULTIPART_IN_EPILOGUE;
		m->used = held.len;
		return MULTIPART_HUNGRY;
	}
	if (len == HEAD_MAX)
		return err_set(e, ERR_LIMIT, "a part's head is over %zu bytes",
			       HEAD_MAX);
	if (len == most.len)
		return MULTIPART_HUNGRY;
	m->place = MULTIPART_IN_BODY;
	m->used = len + end.len;
	return parse_head(m, slice_head(held, len), e);
}

static int read_body(struct multipart *m, struct slice held, struct slice *data)
{
	struct slice delimiter = slice_str(m->delimiter);
	bool wanted = m->place == MULTIPART_IN_BODY;
	size_t len = offset_of(held, delimiter);

	if (len < held.len) {
		m->place = MULTIPART_IN_HEAD;
		m->used = len + delimiter.len;
	} else {
		/* The rest may be the start of one. */
		m->used = len -= MIN(len, delimiter.len - 1);
	}
	*data = slice_head(held, len);
	return wanted && len > 0 ? MULTIPART_DATA : MULTIPART_HUNGRY;
}

int multipart_read(struct multipart *m, struct slice *in, struct slice *data,
		   struct err *e)
{
	int step;

	do {
		buf_consume(&m->held, TAKE_LEAVING(m->used, 0));
		if (m->place == MULTIPART_IN_EPILOGUE) {
			*in = S("");
			return MULTIPART_HUNGRY;
		}
		struct slice more =
			slice_head(*in, HELD_MAX - buf_len(&m->held));
		buf_put(&m->held, more);
		*in = slice_skip(*in, more.len);
		step = m->place == MULTIPART_IN_HEAD
			       ? read_head(m, buf_slice(&m->held), e)
			       : read_body(m, buf_slice(&m->held), data);
	} while (step == MULTIPART_HUNGRY && (m->used > 0 || in->len > 0));
	return step;
}

int multipart_finish(const struct multipart *m, struct err *e)
{
	if (m->place != MULTIPART_IN_EPILOGUE)
		return err_set(e, ERR_INVALID,
			       "the form ends before its last boundary");
	return 0;
}
