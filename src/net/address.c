#include "net/address.h"

#include <ifaddrs.h>

#include "base/mem.h"

socklen_t address_to_socket(const struct addr *a, uint16_t port,
			    union socket_address *out)
{
	memset(out, 0, sizeof(*out));
	if (addr_is_v4(a)) {
		out->v4.sin_family = AF_INET;
		out->v4.sin_port = htons(port);
		out->v4.sin_addr.s_addr = htonl(addr_v4(a));
		return sizeof(out->v4);
	}
	out->v6.sin6_family = AF_INET6;
	out->v6.sin6_port = htons(port);
	memcpy(&out->v6.sin6_addr, a->bytes, sizeof(a->bytes));
	return sizeof(out->v6);
}

bool address_from_socket(const struct sockaddr *sa, struct addr *out)
{
	union socket_address copy;

	if (sa != NULL && sa->sa_family == AF_INET) {
		memcpy(&copy, sa, sizeof(copy.v4));
		*out = addr_from_v4(ntohl(copy.v4.sin_addr.s_addr));
		return true;
	}
	if (sa != NULL && sa->sa_family == AF_INET6) {
		memcpy(&copy, sa, sizeof(copy.v6));
		memcpy(out->bytes, &copy.v6.sin6_addr, sizeof(out->bytes));
		return true;
	}
	return false;
}

int address_list_own(struct addr **out, size_t *n, struct err *e)
{
	struct ifaddrs *all = NULL;
	struct addr a;

	if (getifaddrs(&all) < 0)
		return err_sys(e, "list this machine's addresses");
	*out = NULL;
	*n = 0;
	for (const struct ifaddrs *i = all; i != NULL; i = i->ifa_next) {
		if (!address_from_socket(i->ifa_addr, &a))
			continue;
		*out = xreallocarray(*out, *n + 1, sizeof(a));
		(*out)[(*n)++] = a;
	}
	freeifaddrs(all);
	return 0;
}
