#include "runtime/ranges.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"

#define DEFAULT_TENANT "default"

/* Where the search starts, so that it is short however many tenants exist. */
static uint32_t hash_of(const char *tenant)
{
	uint32_t hash = 0;

	for (const char *c = tenant; *c != '\0'; c++)
		hash = (hash * 257 + (uint8_t)*c) % RANGES;
	return hash;
}

/* Returns 1 if the range is the tenant's, or was free; 0 if it is another's. */
static int claim(int folder, uint32_t number, const char *tenant, struct err *e)
{
	char name[sizeof("4294967295")], holder[PATH_MAX];

	if (number == hash_of(DEFAULT_TENANT))
		return 0;
	snprintf(name, sizeof(name), "%u", number);
	if (symlinkat(tenant, folder, name) == 0)
		return 1;

	ssize_t len = errno == EEXIST
			      ? readlinkat(folder, name, holder, sizeof(holder))
			      : -1;
	if (len < 0)
		return err_sys(e,
			       "note the tenant's ids in " RANGES_FOLDER "/%s",
			       name);
	return slice_eq(slice_of(holder, (size_t)len), slice_str(tenant));
}

static int allot(const struct home *home, const char *tenant, uint32_t *number,
		 struct err *e)
{
	AUTO(closep) int folder = home_subfolder(home->fd, RANGES_FOLDER, e);
	uint32_t start = hash_of(tenant);

	if (folder < 0)
		return -1;
	for (uint32_t i = 0; i < RANGES; i++) {
		*number = (start + i) % RANGES;

		int result = claim(folder, *number, tenant, e);
		if (result != 0)
			return result;
	}
	return err_set(
		e, ERR_LIMIT,
		"all %d ranges of ids have tenants; remove the links of those that have gone from " RANGES_FOLDER
		" in the state folder",
		RANGES);
}

int range_of(const struct home *home, const char *tenant, uid_t *first,
	     struct err *e)
{
	uint32_t number = hash_of(DEFAULT_TENANT);

	if (tenant != NULL && strcmp(tenant, DEFAULT_TENANT) != 0 &&
	    allot(home, tenant, &number, e) < 0)
		return -1;
	*first = RANGES_START + number * RANGE_LEN;
	return 0;
}
