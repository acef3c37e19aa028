/* Prints the server's route table, so that no test can overlook a row. */
#include <stdio.h>

#include "server/route.h"

int main(void)
{
	static const char *const access_names[] = {
		[ACCESS_NONE] = "none",
		[ACCESS_PUBLIC] = "public",
		[ACCESS_KEY] = "key",
		[ACCESS_ATTACH] = "attach",
	};
	const struct route *r = NULL;

	for (size_t i = 0; (r = route_at(i)) != NULL; i++)
		printf("%s %s %s %d\n", r->method, r->path,
		       access_names[r->access], r->keyed_s != 0);
	return 0;
}
