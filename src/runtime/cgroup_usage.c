#include "runtime/cgroup_usage.h"

#include "base/fd.h"

/* The number ends the file's first line. */
static const struct {
	const char *v1, *v2;
} files[CONTROLLER_COUNT] = {
	[CONTROLLER_MEMORY] = {"memory.usage_in_bytes", "memory.current"},
	[CONTROLLER_PIDS] = {"pids.current", "pids.current"},
	[CONTROLLER_CPU] = {NULL, "cpu.stat"},
};

void cgroups_usage(const struct cgroups *set, enum controller what,
		   uint64_t *out)
{
	const struct cgroup *c = set->of[what];
	AUTO(buf_fini) struct buf text = buf_new(4 * KIB);
	struct err ignored;
	uint64_t n = 0;

	if (c == NULL)
		return;
	const char *file = c->v2 ? files[what].v2 : files[what].v1;
	if (file == NULL || file_read(c->fd, file, &text, &ignored) < 0)
		return;
	struct slice rest = buf_slice(&text), line = slice_cut(&rest, '\n');
	if (slice_has(line, ' '))
		slice_cut(&line, ' ');
	if (slice_to_u64(line, UINT64_MAX, &n))
		*out = n;
}
