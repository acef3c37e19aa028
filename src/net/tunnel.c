#include "net/tunnel.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/reader.h"
#include "base/text.h"

/* Takes a whole line, without its end. False if there is none yet. */
static bool take_line(struct slice *rest, struct slice *line)
{
	if (!slice_has(*rest, '\n'))
		return false;
	*line = slice_cut(rest, '\n');
	if (slice_ends(*line, S("\r")))
		line->len--;
	return true;
}

static bool parse_status(struct slice line, unsigned *status)
{
	struct slice version = slice_cut(&line, ' ');
	struct slice digits = slice_cut(&line, ' ');
	uint64_t n = 0;

	if (!slice_eq(version, S("HTTP/1.1")) &&
	    !slice_eq(version, S("HTTP/1.0")))
		return false;
	if (digits.len != 3 || !slice_to_u64(digits, 599, &n) || n < 100)
		return false;
	*status = (unsigned)n;
	return true;
}

int tunnel_parse_reply(struct slice s, unsigned *status, struct err *e)
{
	struct slice head = slice_head(s, TUNNEL_HEAD_MAX), rest = head, line;
	bool in_fields = false;

	/* The fields are of no interest: RFC 9110, section 9.3.6. */
	while (take_line(&rest, &line)) {
		if (!in_fields && !parse_status(line, status))
			return err_set(e, ERR_FAILED,
				       "its reply is not HTTP/1");
		in_fields = line.len > 0;
		if (!in_fields && *status >= 200)
			return (int)(head.len - rest.len);
	}
	if (head.len == TUNNEL_HEAD_MAX)
		return err_set(e, ERR_FAILED, "its reply is too long");
	return 0;
}

static int send_request(struct tunnel *t, struct err *e)
{
	struct slice s = buf_slice(&t->request);
	ssize_t n = send(t->fd, s.ptr, s.len, MSG_NOSIGNAL);

	if (n < 0)
		return errno == EAGAIN ? 0 : err_sys(e, "send");
	buf_consume(&t->request, (size_t)n);
	if (buf_len(&t->request) == 0)
		watch_set(&t->io, WATCH_READ);
	return 0;
}

/* Returns 1 once the head is in. Peeks, as what follows it is not ours. */
static int receive_reply(struct tunnel *t, struct err *e)
{
	size_t had = buf_len(&t->reply), room = TUNNEL_HEAD_MAX - had;
	uint8_t *to = buf_reserve(&t->reply, room);
	ssize_t n = recv(t->fd, to, room, MSG_PEEK);

	if (n < 0)
		return errno == EAGAIN ? 0 : err_sys(e, "receive");
	if (n == 0)
		return err_set(e, ERR_FAILED, "it closed the connection");
	buf_commit(&t->reply, (size_t)n);

	int len = tunnel_parse_reply(buf_slice(&t->reply), &t->status, e);
	if (len < 0)
		return -1;
	size_t ours = len > 0 ? (size_t)len - had : (size_t)n;
	if (recv(t->fd, to, ours, 0) != (ssize_t)ours)
		return err_sys(e, "receive");
	if (len > 0 && t->status >= 300)
		return err_set(e, ERR_FAILED, "it answered CONNECT with %u",
			       t->status);
	return len > 0;
}

static void on_ready(struct watch *w, int events)
{
	struct tunnel *t = CONTAINER_OF(w, struct tunnel, io);
	int result = events & WATCH_WRITE ? send_request(t, &t->error)
					  : receive_reply(t, &t->error);

	if (result == 0)
		return;
	void (*on_done)(struct tunnel *, int) = t->on_done;
	int fd = result > 0 ? TAKE_FD(t->fd) : -1;

	tunnel_cancel(t);
	on_done(t, fd);
}

void tunnel_start(struct tunnel *t, struct loop *loop, int fd,
		  const struct net_proxy *proxy, const struct endpoint *to,
		  void (*on_done)(struct tunnel *t, int fd))
{
	char authority[ENDPOINT_TEXT_SIZE];

	*t = (struct tunnel){
		.request = buf_new_wiped(TUNNEL_HEAD_MAX),
		.reply = buf_new(TUNNEL_HEAD_MAX),
		.fd = fd,
		.on_done = on_done,
	};
	endpoint_format(to, authority);
	buf_printf(&t->request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n",
		   authority, authority);
	if (proxy->login[0] != '\0') {
		buf_str(&t->request, "Proxy-Authorization: Basic ");
		text_base64(&t->request, slice_str(proxy->login));
		buf_str(&t->request, "\r\n");
	}
	buf_str(&t->request, "\r\n");
	REQUIRE(!t->request.bad);
	watch_init(&t->io, loop, fd, on_ready);
	watch_set(&t->io, WATCH_WRITE);
}

void tunnel_cancel(struct tunnel *t)
{
	if (TAKE(t->on_done) == NULL)
		return;
	watch_stop(&t->io);
	closep(&t->fd);
	buf_fini(&t->request);
	buf_fini(&t->reply);
}
