#include "audit/filter.h"

#include <ctype.h>
#include <time.h>

#include "audit/line.h"
#include "base/units.h"

enum term {
	TERM_VERDICT,
	TERM_KIND,
	TERM_HOST,
	TERM_METHOD,
	TERM_PATH,
	TERM_STATUS,
	TERM_SECRET,
	TERM_SINCE,
};

const char *audit_filter_term(size_t index)
{
	static const char *const names[] = {
		[TERM_VERDICT] = "verdict", [TERM_KIND] = "kind",
		[TERM_HOST] = "host",	    [TERM_METHOD] = "method",
		[TERM_PATH] = "path",	    [TERM_STATUS] = "status",
		[TERM_SECRET] = "secret",   [TERM_SINCE] = "since",
	};

	return index < ARRAY_LEN(names) ? names[index] : NULL;
}

static int refuse_word(const char *(*name_of)(unsigned n), struct err *e)
{
	char room[sizeof(e->text)];
	struct buf all = buf_over(room, sizeof(room));

	for (unsigned n = 1; name_of(n) != NULL; n++)
		buf_printf(&all, "%s%s", n > 1 ? ", " : "", name_of(n));
	return err_set(e, ERR_INVALID, "expected any of: %.*s",
		       SLICE_FMT(buf_slice(&all)));
}

static int read_words(struct slice list, const char *(*name_of)(unsigned n),
		      unsigned *bits, struct err *e)
{
	while (list.len > 0) {
		struct slice word = slice_cut(&list, ',');
		unsigned n = 1;

		while (name_of(n) != NULL &&
		       !slice_eq(word, slice_str(name_of(n))))
			n++;
		if (name_of(n) == NULL)
			return refuse_word(name_of, e);
		*bits |= 1U << n;
	}
	return 0;
}

/* In a shape, '0' stands for any digit. */
static bool has_shape(struct slice text, struct slice shape)
{
	for (size_t i = 0; i < MIN(text.len, shape.len); i++)
		if (shape.ptr[i] == '0' ? !isdigit(text.ptr[i])
					: shape.ptr[i] != text.ptr[i])
			return false;
	return text.len == shape.len;
}

static bool is_status(struct slice s)
{
	return has_shape(s, S("000")) || has_shape(s, S("0xx"));
}

static bool is_host(struct slice s)
{
	if (slice_starts(s, S("*.")))
		s = slice_skip(s, 2);
	/* An IPv6 address has two colons; one is a port. */
	return s.len > 0 && !slice_has(s, '*') && !slice_has(s, '/') &&
	       slice_has(s, ':') ==
		       slice_has(slice_skip(s, slice_find(s, ':') + 1), ':');
}

static bool is_word(struct slice s)
{
	return s.len > 0;
}

static int read_list(struct slice list, bool (*is_item)(struct slice s),
		     const char *expected, struct slice *out, struct err *e)
{
	for (struct slice rest = list; rest.len > 0;)
		if (!is_item(slice_cut(&rest, ',')))
			return err_set(e, ERR_INVALID, "expected %s", expected);
	*out = list;
	return 0;
}

/* A record's own time, or that without its fraction, or without its clock. */
static bool read_time(struct slice s, uint64_t *ms)
{
	char text[] = "0000-00-00T00:00:00.000Z";
	struct tm tm = {0};

	if (has_shape(s, slice_str(text)) ||
	    has_shape(s, S("0000-00-00T00:00:00Z")))
		s.len--;
	else if (!has_shape(s, S("0000-00-00")))
		return false;
	memcpy(text, s.ptr, s.len);

	const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S.", &tm);
	if (rest == NULL || !slice_to_u64(slice_of(rest, 3), 999, ms))
		return false;
	time_t second = timegm(&tm);
	*ms += 1000 * (uint64_t)MAX(second, 0);
	return true;
}

static int read_since(struct slice s, uint64_t now_ms, uint64_t *out,
		      struct err *e)
{
	uint64_t ago_ms = 0;

	if (read_time(s, out))
		return 0;
	if (units_duration(s, &ago_ms, e) < 0)
		return err_set(
			e, ERR_INVALID,
			"expected a duration such as 10m, or a time in UTC such as 2026-03-01T12:00:00Z");
	*out = now_ms - MIN(ago_ms, now_ms);
	return 0;
}

int audit_filter_set(struct audit_filter *f, size_t index, struct slice value,
		     uint64_t now_ms, struct err *e)
{
	if (value.len == 0 || value.len > AUDIT_TERM_MAX)
		return err_set(e, ERR_INVALID, "expected 1 to %d bytes",
			       AUDIT_TERM_MAX);
	switch ((enum term)index) {
	case TERM_VERDICT:
		return read_words(value, audit_verdict_name, &f->verdicts, e);
	case TERM_KIND:
		return read_words(value, audit_kind_name, &f->kinds, e);
	case TERM_HOST:
		return read_list(value, is_host,
				 "a name, *.NAME or an address, with no port",
				 &f->hosts, e);
	case TERM_METHOD:
		return read_list(value, is_word, "a method such as GET",
				 &f->methods, e);
	case TERM_STATUS:
		return read_list(value, is_status,
				 "a status such as 403, or a class such as 5xx",
				 &f->statuses, e);
	case TERM_SECRET:
		return read_list(value, is_word, "a secret's name", &f->secrets,
				 e);
	case TERM_SINCE:
		return read_since(value, now_ms, &f->since_ms, e);
	case TERM_PATH:
		break;
	}
	if (!slice_starts(value, S("/")))
		return err_set(e, ERR_INVALID, "expected a path, from its /");
	f->path = value;
	return 0;
}

void audit_filter_keep(struct audit_filter *f, struct arena *a)
{
	f->hosts = arena_copy(a, f->hosts);
	f->methods = arena_copy(a, f->methods);
	f->secrets = arena_copy(a, f->secrets);
	f->statuses = arena_copy(a, f->statuses);
	f->path = arena_copy(a, f->path);
}

static bool fits_host(struct slice item, const struct audit_record *r)
{
	struct slice suffix = slice_skip(item, 1);

	if (!slice_starts(item, S("*.")))
		return slice_eq_nocase(item, r->host);
	return r->host.len > suffix.len &&
	       slice_eq_nocase(suffix,
			       slice_skip(r->host, r->host.len - suffix.len));
}

static bool fits_method(struct slice item, const struct audit_record *r)
{
	return slice_eq_nocase(item, r->method);
}

static bool fits_status(struct slice item, const struct audit_record *r)
{
	uint64_t n = 0;

	if (slice_to_u64(item, UINT16_MAX, &n))
		return r->status == n;
	return r->status / 100 == item.ptr[0] - '0';
}

static bool fits_secret(struct slice item, const struct audit_record *r)
{
	for (struct slice rest = r->secret; rest.len > 0;)
		if (slice_eq(item, slice_cut(&rest, ',')))
			return true;
	return false;
}

static bool meets(struct slice list,
		  bool (*fits)(struct slice item, const struct audit_record *r),
		  const struct audit_record *r)
{
	for (struct slice rest = list; rest.len > 0;)
		if (fits(slice_cut(&rest, ','), r))
			return true;
	return list.len == 0;
}

static bool is_among(unsigned bits, unsigned n)
{
	return bits == 0 || (bits & 1U << n) != 0;
}

bool audit_is_loss(const struct audit_record *r)
{
	return r->kind == AUDIT_SANDBOX && r->verdict == AUDIT_ERROR &&
	       slice_holds(r->reason, S(" lost here: "));
}

bool audit_filter_passes(const struct audit_filter *f,
			 const struct audit_record *r)
{
	if (audit_is_loss(r))
		return true;
	return r->time_ms >= f->since_ms && is_among(f->verdicts, r->verdict) &&
	       is_among(f->kinds, r->kind) && meets(f->hosts, fits_host, r) &&
	       meets(f->methods, fits_method, r) &&
	       meets(f->statuses, fits_status, r) &&
	       meets(f->secrets, fits_secret, r) &&
	       slice_starts(r->path, f->path);
}
