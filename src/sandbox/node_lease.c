#include "sandbox/node_lease.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/slice.h"

#define LINK "node.lease"
#define DRAFT LINK ".new"
#define FORMAT "1"
#define TEXT_SIZE 256
#define TIME_MAX (UINT64_C(1) << 52)

uint64_t node_clock_ms(void)
{
	struct timespec now;

	REQUIRE(clock_gettime(CLOCK_BOOTTIME, &now) == 0);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

int node_lease_write(int home, const struct node_lease *lease, struct err *e)
{
	char text[TEXT_SIZE];

	snprintf(text, sizeof(text), FORMAT " %s %s %" PRIu64 " %" PRIu64,
		 lease->term, lease->place, lease->until_ms, lease->grace_ms);
	if ((unlinkat(home, DRAFT, 0) < 0 && errno != ENOENT) ||
	    symlinkat(text, home, DRAFT) < 0 ||
	    renameat(home, DRAFT, home, LINK) < 0)
		return err_sys(e, "write " LINK);
	return 0;
}

bool node_lease_read(int home, struct node_lease *out)
{
	char text[TEXT_SIZE];
	ssize_t len = readlinkat(home, LINK, text, sizeof(text));
	struct slice rest = slice_of(text, len > 0 ? (size_t)len : 0);

	return slice_eq(slice_cut(&rest, ' '), S(FORMAT)) &&
	       slice_to_str(slice_cut(&rest, ' '), out->term,
			    sizeof(out->term)) &&
	       slice_to_str(slice_cut(&rest, ' '), out->place,
			    sizeof(out->place)) &&
	       slice_to_u64(slice_cut(&rest, ' '), TIME_MAX, &out->until_ms) &&
	       slice_to_u64(rest, TIME_MAX, &out->grace_ms) &&
	       out->grace_ms > 0;
}
