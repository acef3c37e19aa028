/* What a proxy may answer to CONNECT. The first byte is the size of a piece. */
#include "base/reader.h"
#include "fuzz/fuzz.h"
#include "fuzz/stream.h"
#include "net/tunnel.h"

#define INPUT_MAX (2 * TUNNEL_HEAD_MAX)

struct attempt {
	struct tunnel tunnel;
	bool done;
	int fd;
};

static void on_done(struct tunnel *t, int fd)
{
	struct attempt *a = CONTAINER_OF(t, struct attempt, tunnel);

	REQUIRE(!a->done);
	a->done = true;
	a->fd = fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct endpoint to = {{.text = "example.com"}, 443};
	static const struct net_proxy proxy;
	AUTO(buf_fini) struct buf unread = buf_new(INPUT_MAX);
	struct reader in = rd_new(slice_of(data, MIN(size, INPUT_MAX)));
	size_t piece = 1U + rd_u8(&in), sent = 0;
	struct slice reply = rd_rest(&in);
	struct loop *loop = loop_new();
	struct attempt a = {0};
	unsigned status = 0;
	struct err e;
	int ends[2];

	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	tunnel_start(&a.tunnel, loop, ends[0], &proxy, &to, on_done);
	for (loop_poll(loop); !a.done; loop_poll(loop)) {
		struct slice next = slice_head(slice_skip(reply, sent), piece);

		if (next.len == 0)
			shutdown(ends[1], SHUT_WR);
		else
			REQUIRE(fd_write_all(ends[1], next, &e) == 0);
		sent += next.len;
	}

	/* The outcome is that of the whole reply, and the rest is still there.
	 */
	int head = tunnel_parse_reply(reply, &status, &e);
	REQUIRE((a.fd >= 0) == (head > 0 && status / 100 == 2));
	if (a.fd >= 0) {
		stream_drain(a.fd, &unread);
		REQUIRE(slice_eq(
			buf_slice(&unread),
			slice_skip(slice_head(reply, sent), (size_t)head)));
	}
	closep(&a.fd);
	closep(&ends[1]);
	loop_free(loop);
	return 0;
}
