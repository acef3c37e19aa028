#include "http/msg.h"

#define FIELDS_FIRST_ROOM 12

void http_msg_fini(struct http_msg *m)
{
	arena_fini(&m->arena);
	*m = (struct http_msg){0};
}

struct http_msg http_msg_borrow(const struct http_msg *m)
{
	struct http_msg copy = *m;

	copy.arena = (struct arena){0};
	copy.room = copy.nfields;
	return copy;
}

struct http_field *http_add(struct http_msg *m, struct slice name,
			    struct slice value)
{
	if (m->nfields == m->room) {
		const struct http_field *old = m->fields;

		m->room = MAX(2 * m->room, FIELDS_FIRST_ROOM);
		m->fields = arena_alloc(&m->arena, m->room, sizeof(*old));
		if (old != NULL)
			memcpy(m->fields, old, m->nfields * sizeof(*old));
	}
	m->fields[m->nfields] = (struct http_field){name, value, false};
	return &m->fields[m->nfields++];
}

bool http_is_token(struct slice s)
{
	static const bool allowed[UINT8_MAX + 1] = {
		['0' ... '9'] = true, ['A' ... 'Z'] = true,
		['^' ... 'z'] = true, ['#' ... '\''] = true,
		['!'] = true,	      ['*'] = true,
		['+'] = true,	      ['-'] = true,
		['.'] = true,	      ['|'] = true,
		['~'] = true,
	};

	for (size_t i = 0; i < s.len; i++)
		if (!allowed[s.ptr[i]])
			return false;
	return s.len > 0;
}

bool http_is_value(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if ((s.ptr[i] < ' ' && s.ptr[i] != '\t') || s.ptr[i] == 0x7f)
			return false;
	return true;
}

int http_add_checked(struct http_msg *m, struct slice name, struct slice value,
		     struct err *e)
{
	if (m->nfields >= HTTP_FIELDS_MAX)
		return err_set(e, ERR_LIMIT, "a head has more than %d fields",
			       HTTP_FIELDS_MAX);
	if (!http_is_token(name) || !http_is_value(value))
		return err_set(e, ERR_INVALID, "a header field is malformed");
	http_add(m, name, slice_trim(value));
	return 0;
}

struct http_field *http_next(const struct http_msg *m, struct slice name,
			     const struct http_field *after)
{
	size_t i = after != NULL ? (size_t)(after - m->fields) + 1 : 0;

	for (; i < m->nfields; i++)
		if (slice_eq_nocase(m->fields[i].name, name))
			return &m->fields[i];
	return NULL;
}

struct slice http_value(const struct http_msg *m, struct slice name)
{
	const struct http_field *f = http_next(m, name, NULL);

	return f != NULL ? f->value : S("");
}

static bool list_has(struct slice list, struct slice token)
{
	while (list.len > 0)
		if (slice_eq_nocase(slice_trim(slice_cut(&list, ',')), token))
			return true;
	return false;
}

bool http_lists(const struct http_msg *m, struct slice name, struct slice token)
{
	for (const struct http_field *f = NULL; (f = http_next(m, name, f));)
		if (list_has(f->value, token))
			return true;
	return false;
}

void http_remove_if(struct http_msg *m,
		    bool (*unwanted)(struct slice name, const void *arg),
		    const void *arg)
{
	size_t kept = 0;

	for (size_t i = 0; i < m->nfields; i++)
		if (!unwanted(m->fields[i].name, arg))
			m->fields[kept++] = m->fields[i];
	m->nfields = kept;
}

static bool is_named(struct slice name, const void *wanted)
{
	return slice_eq_nocase(name, *(const struct slice *)wanted);
}

void http_remove(struct http_msg *m, struct slice name)
{
	http_remove_if(m, is_named, &name);
}

/* RFC 9110, 7.6.1. `listed` is the value of Connection. */
static bool is_hop_by_hop(struct slice name, const void *listed)
{
	static const struct slice names[] = {
		S_INIT("connection"),	      S_INIT("content-length"),
		S_INIT("http2-settings"),     S_INIT("keep-alive"),
		S_INIT("proxy-authenticate"), S_INIT("proxy-authorization"),
		S_INIT("proxy-connection"),   S_INIT("te"),
		S_INIT("transfer-encoding"),  S_INIT("upgrade"),
	};

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		if (slice_eq_nocase(name, names[i]))
			return true;
	return list_has(*(const struct slice *)listed, name);
}

static int drop_hop_by_hop(struct http_msg *m, struct err *e)
{
	static const struct slice vital[] = {
		S_INIT("authorization"),     S_INIT("content-encoding"),
		S_INIT("content-length"),    S_INIT("host"),
		S_INIT("transfer-encoding"),
	};
	struct slice lists[HTTP_FIELDS_MAX];
	size_t nlists = 0;

	lists[0] = S("");
	for (const struct http_field *f = NULL;
	     (f = http_next(m, S("connection"), f));) {
		/* By far the most usual value, and it adds no name. */
		if (slice_eq(f->value, S("keep-alive")))
			continue;
		for (size_t i = 0; i < ARRAY_LEN(vital); i++)
			if (list_has(f->value, vital[i]))
				return err_set(e, ERR_INVALID,
					       "Connection may not name %.*s",
					       SLICE_FMT(vital[i]));
		REQUIRE(nlists < ARRAY_LEN(lists));
		lists[nlists++] = f->value;
	}
	for (size_t i = 0; i < MAX(nlists, 1); i++)
		http_remove_if(m, is_hop_by_hop, &lists[i]);
	return 0;
}

static int read_length(struct http_msg *m, struct err *e)
{
	const struct http_field *f = http_next(m, S("content-length"), NULL);

	m->has_length = f != NULL;
	if (f != NULL && (!slice_to_u64(f->value, INT64_MAX, &m->length) ||
			  http_next(m, f->name, f) != NULL))
		return err_set(e, ERR_INVALID,
			       "Content-Length is not one number");
	return 0;
}

static bool is_target(struct slice method, struct slice target)
{
	if (slice_eq(method, S("CONNECT")))
		return target.len == 0;
	if (slice_eq(target, S("*")))
		return slice_eq(method, S("OPTIONS"));
	for (size_t i = 0; i < target.len; i++)
		if (target.ptr[i] <= ' ' || target.ptr[i] == 0x7f ||
		    target.ptr[i] == '#')
			return false;
	return slice_starts(target, S("/"));
}

int http_msg_seal(struct http_msg *m, struct err *e)
{
	if (m->method.len > 0 &&
	    (!http_is_token(m->method) || !is_target(m->method, m->target)))
		return err_set(e, ERR_INVALID,
			       "the method or the target is malformed");
	m->takes_trailers = http_lists(m, S("te"), S("trailers"));
	if (read_length(m, e) < 0)
		return -1;
	return drop_hop_by_hop(m, e);
}

struct slice http_reason(uint16_t status)
{
	static const struct {
		uint16_t status;
		const char *text;
	} reasons[] = {
		{100, "Continue"},
		{200, "OK"},
		{201, "Created"},
		{202, "Accepted"},
		{204, "No Content"},
		{206, "Partial Content"},
		{301, "Moved Permanently"},
		{302, "Found"},
		{304, "Not Modified"},
		{400, "Bad Request"},
		{401, "Unauthorized"},
		{403, "Forbidden"},
		{404, "Not Found"},
		{405, "Method Not Allowed"},
		{409, "Conflict"},
		{413, "Content Too Large"},
		{422, "Unprocessable Content"},
		{429, "Too Many Requests"},
		{431, "Request Header Fields Too Large"},
		{500, "Internal Server Error"},
		{502, "Bad Gateway"},
		{503, "Service Unavailable"},
		{504, "Gateway Timeout"},
	};

	for (size_t i = 0; i < ARRAY_LEN(reasons); i++)
		if (reasons[i].status == status)
			return slice_str(reasons[i].text);
	return S("");
}
