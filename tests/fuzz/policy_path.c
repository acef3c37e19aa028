/* A prefix on the first line, and then a request's target. */
#include "base/buf.h"
#include "fuzz/fuzz.h"
#include "policy/path.h"

#define TARGET_MAX (64 * KIB)

static bool is_prefix(struct slice text)
{
	struct path p;

	path_read(text, &p);
	return path_is_safe(&p) && !slice_has(text, '%') &&
	       !slice_has(text, '?');
}

/* Escaping a byte of a denied path leaves it denied. */
static void check_escape(struct slice raw, size_t at, struct slice prefix)
{
	AUTO(buf_fini) struct buf target = buf_new(TARGET_MAX + sizeof("%00"));
	struct path p;

	buf_put(&target, slice_head(raw, at));
	buf_printf(&target, "%%%02x", raw.ptr[at]);
	buf_put(&target, slice_skip(raw, at + 1));
	path_read(buf_slice(&target), &p);
	REQUIRE(path_may_reach(&p, prefix));
}

/* Climbing past the root leaves any prefix but the root. */
static void check_climb(struct slice raw, struct slice prefix)
{
	AUTO(buf_fini)
	struct buf target = buf_new(2 * TARGET_MAX + 8 * raw.len);
	struct path p;

	buf_put(&target, raw);
	for (size_t i = 0; i < raw.len; i++)
		if (raw.ptr[i] == '/')
			buf_str(&target, "/.%2e");
	path_read(buf_slice(&target), &p);
	REQUIRE(prefix.len == 1 || !path_stays_under(&p, prefix));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice target = slice_of(data, MIN(size, TARGET_MAX));
	struct slice prefix = slice_cut(&target, '\n');
	struct path p;

	if (!is_prefix(prefix))
		return 0;
	path_read(target, &p);
	if (path_is_safe(&p))
		REQUIRE(p.raw.len <= PATH_SAFE_MAX && p.raw.ptr[0] == '/');
	if (path_stays_under(&p, prefix)) {
		REQUIRE(path_may_reach(&p, prefix));
		check_climb(p.raw, prefix);
	}
	if (p.raw.len > 0 && path_may_reach(&p, prefix))
		check_escape(p.raw, size % p.raw.len, prefix);
	return 0;
}
