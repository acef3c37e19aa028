/* Sockets of a C test's own, and the queries that its resolver is sent. */
#pragma once

#include <unistd.h>

#include "base/buf.h"
#include "base/reader.h"
#include "net/address.h"

#define DNS_HEADER_LEN 12

/* Non-blocking, or -1. A *port of 0 is replaced by the kernel's choice. */
static inline int loopback_bind(const char *address, int type, uint16_t *port)
{
	union socket_address at;
	struct addr a;

	REQUIRE(addr_parse(slice_str(address), &a));
	socklen_t len = address_to_socket(&a, *port, &at);
	int fd = socket(at.any.sa_family, type | SOCK_NONBLOCK, 0);

	if (fd < 0 || bind(fd, &at.any, len) < 0) {
		close(fd);
		return -1;
	}
	REQUIRE(getsockname(fd, &at.any, &len) == 0);
	*port = ntohs(addr_is_v4(&a) ? at.v4.sin_port : at.v6.sin6_port);
	return fd;
}

struct dns_query {
	uint16_t id, type;
	struct slice question; /* name, type and class */
	union socket_address from;
	socklen_t from_len;
	uint8_t bytes[512];
};

/* False if none is waiting. */
static inline bool dns_receive(int fd, struct dns_query *q)
{
	q->from_len = sizeof(q->from);
	ssize_t n = recvfrom(fd, q->bytes, sizeof(q->bytes), 0, &q->from.any,
			     &q->from_len);
	struct reader r = rd_new(slice_of(q->bytes, (size_t)MAX(n, 0)));

	q->id = rd_be16(&r);
	rd_take(&r, DNS_HEADER_LEN - sizeof(q->id));
	q->question = r.rest;
	while (rd_str8(&r).len > 0)
		continue;
	q->type = rd_be16(&r);
	rd_be16(&r);
	q->question.len -= r.rest.len;
	return !r.bad;
}

/* Replies with so many answers, and no other records. */
static inline void dns_reply(int fd, const struct dns_query *q, uint16_t flags,
			     uint16_t count, struct slice answers)
{
	uint8_t room[8 * KIB];
	struct buf out = buf_over(room, sizeof(room));

	buf_be16(&out, q->id);
	buf_be16(&out, flags);
	buf_be16(&out, 1);
	buf_be16(&out, count);
	buf_be32(&out, 0);
	buf_put(&out, q->question);
	buf_put(&out, answers);
	sendto(fd, room, buf_len(&out), 0, &q->from.any, q->from_len);
}
