/* Frames on a socket pair, from peers that keep the rules or break them. */
#include "wire/channel.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "unit/unit.h"

#define BODY_MAX (300 * KIB) /* more than a socket holds */
#define TURNS 200	     /* more than any exchange here needs */

/* A frame whose body is one byte. */
#define FRAME(type, flags, byte) "\0\0\0\1" type flags byte

/* A channel, and what it has told its owner. */
struct end {
	struct channel *ch;
	struct buf got;
	int closes, drains;
	struct err why;
};

struct pair {
	struct loop *loop;
	struct end near, far;
	int raw; /* the far socket, until it becomes a channel too */
};

static int on_data(void *owner, struct frame *f, struct err *e)
{
	struct end *end = owner;

	buf_put(&end->got, rd_rest(&f->body));
	buf_u8(&end->got, '|');
	return frame_done(f, e);
}

/* Notes what the descriptor holds, and leaves it for the channel to close. */
static int on_file(void *owner, struct frame *f, struct err *e)
{
	struct end *end = owner;

	assert_int_equal(fcntl(f->fd, F_GETFD), FD_CLOEXEC);
	if (fd_read_all(f->fd, &end->got, e) < 0)
		return -1;
	return on_data(owner, f, e);
}

static int on_empty(UNUSED void *owner, struct frame *f, struct err *e)
{
	return frame_done(f, e);
}

static int on_pause(void *owner, UNUSED struct frame *f, UNUSED struct err *e)
{
	channel_pause(((struct end *)owner)->ch, true);
	return 0;
}

static int on_quit(void *owner, struct frame *f, struct err *e)
{
	channel_free(TAKE(((struct end *)owner)->ch));
	return on_data(owner, f, e);
}

static void on_close(void *owner, const struct err *e)
{
	struct end *end = owner;

	end->closes++;
	if (e != NULL)
		end->why = *e;
}

static void on_drain(void *owner)
{
	((struct end *)owner)->drains++;
}

static const struct frame_rule rules[] = {
	{'D', false, on_data},	{'F', true, on_file},  {'E', false, on_empty},
	{'P', false, on_pause}, {'Q', false, on_quit},
};

static const struct channel_ops ops = {
	.rules = rules,
	.nrules = ARRAY_LEN(rules),
	.max_body = BODY_MAX,
	.max_queue = 4 * BODY_MAX,
	.wipe = true,
	.on_close = on_close,
	.on_drain = on_drain,
};

static void pair_init(struct pair *p)
{
	int fds[2];

	*p = (struct pair){.loop = loop_new()};
	assert_int_equal(
		socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds), 0);
	p->near.got = p->far.got = buf_new(4 * BODY_MAX);
	p->near.ch = channel_new(p->loop, fds[0], &ops, &p->near);
	p->raw = fds[1];
}

static void pair_fini(struct pair *p)
{
	channel_free(p->near.ch);
	channel_free(p->far.ch);
	buf_fini(&p->near.got);
	buf_fini(&p->far.got);
	closep(&p->raw);
	loop_free(p->loop);
}

static void settle(struct pair *p)
{
	for (int i = 0; i < TURNS; i++)
		loop_poll(p->loop);
}

/* Sends bytes with so many copies of a descriptor. */
static void send_raw(struct pair *p, struct slice s, int fd, size_t copies)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(fd))] = {0};
	struct iovec iov = {(void *)s.ptr, s.len};
	struct msghdr msg = {.msg_iov = &iov, .msg_iovlen = 1};
	struct cmsghdr *c = (struct cmsghdr *)control;

	if (copies > 0) {
		*c = (struct cmsghdr){CMSG_LEN(copies * sizeof(fd)), SOL_SOCKET,
				      SCM_RIGHTS};
		memcpy(CMSG_DATA(c), (int[]){fd, fd}, copies * sizeof(fd));
		msg.msg_control = control;
		msg.msg_controllen = c->cmsg_len;
	}
	assert_int_equal(sendmsg(p->raw, &msg, MSG_NOSIGNAL), s.len);
}

static int file_holding(const char *text)
{
	int fds[2];
	struct err e;

	assert_int_equal(pipe2(fds, O_CLOEXEC), 0);
	assert_int_equal(fd_write_all(fds[1], slice_str(text), &e), 0);
	closep(&fds[1]);
	return fds[0];
}

static int count_open_fds(void)
{
	int count = 0;

	for (int fd = 0; fd < 256; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

TEST(frames_arrive_whole_wherever_the_stream_is_cut)
{
	struct slice stream = S("\0\0\0\3D\0one"
				"\0\0\0\0D\0" FRAME("D", "\0", "2"));

	for (size_t cut = 0; cut <= stream.len; cut++) {
		AUTO(pair_fini) struct pair p = {0};

		pair_init(&p);
		send_raw(&p, slice_head(stream, cut), -1, 0);
		settle(&p);
		send_raw(&p, slice_skip(stream, cut), -1, 0);
		closep(&p.raw);
		settle(&p);
		assert_slice(buf_slice(&p.near.got), "one||2|");
		assert_int_equal(p.near.closes, 1);
		assert_string_equal(p.near.why.text, "");
	}
}

TEST(a_breach_of_the_rules_ends_the_channel)
{
	static const struct {
		struct slice bytes;
		size_t fds;
		const char *why;
	} cases[] = {
		{S_INIT(FRAME("?", "\0", "x") FRAME("D", "\0", "x")), 0,
		 "unexpected frame"},
		{S_INIT(FRAME("D", "\2", "x")), 0, "unexpected frame"},
		{S_INIT(FRAME("D", "\1", "x")), 1, "unexpected frame"},
		{S_INIT(FRAME("F", "\0", "x")), 1, "unexpected frame"},
		{S_INIT(FRAME("F", "\1", "x")), 0, "lacks its descriptor"},
		{S_INIT(FRAME("F", "\1", "x")), 2, "unexpected descriptors"},
		{S_INIT(FRAME("E", "\0", "x") FRAME("D", "\0", "x")), 0,
		 "malformed"},
		{S_INIT("\0\4\260\1D\0"), 0, "too long"}, /* by one byte */
		{S_INIT("\0\0\0\2D\0x"), 0, "mid-frame"},
	};
	int before = count_open_fds();

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(pair_fini) struct pair p = {0};
		AUTO(closep) int file = file_holding("");

		pair_init(&p);
		send_raw(&p, cases[i].bytes, file, cases[i].fds);
		closep(&p.raw);
		settle(&p);
		assert_slice(buf_slice(&p.near.got), "");
		assert_int_equal(p.near.closes, 1);
		assert_contains(p.near.why.text, cases[i].why);
	}
	assert_int_equal(count_open_fds(), before);
}

TEST(stray_descriptors_do_not_pile_up)
{
	AUTO(pair_fini) struct pair p = {0};
	AUTO(closep) int file = file_holding("");

	pair_init(&p);
	for (int i = 0; i < 3; i++)
		send_raw(&p, S(FRAME("D", "\0", "x")), file, 1);
	settle(&p);
	assert_contains(p.near.why.text, "unexpected descriptors");
}

TEST(a_channel_that_expects_no_descriptor_takes_none)
{
	struct channel_ops data_only = ops;
	AUTO(pair_fini) struct pair p = {0};

	data_only.nrules = 1;
	pair_init(&p);
	p.far.ch = channel_new(p.loop, TAKE_FD(p.raw), &data_only, &p.far);
	channel_send_fd(p.near.ch, 'D', S("x"), file_holding(""));
	settle(&p);
	assert_contains(p.far.why.text, "unexpected descriptors");
}

static void exchange_behind_a_backlog(void)
{
	static const uint8_t big[BODY_MAX];
	AUTO(pair_fini) struct pair p = {0};

	pair_init(&p);
	p.far.ch = channel_new(p.loop, TAKE_FD(p.raw), &ops, &p.far);
	for (int i = 0; i < 3; i++)
		channel_send(p.far.ch, 'D', slice_of(big, sizeof(big)));
	channel_send_fd(p.far.ch, 'F', S("1"), file_holding("a"));
	channel_send(p.far.ch, 'D', S("2"));
	channel_send_fd(p.far.ch, 'F', S("3"), file_holding("b"));
	assert_true(channel_backlog(p.far.ch) > 0);
	settle(&p);
	assert_slice(slice_skip(buf_slice(&p.near.got), 3 * (BODY_MAX + 1)),
		     "a1|2|b3|");
	assert_int_equal(channel_backlog(p.far.ch), 0);
	assert_int_equal(p.far.drains, 1);
}

TEST(descriptors_keep_their_frames_behind_a_backlog)
{
	int before = count_open_fds();

	exchange_behind_a_backlog();
	assert_int_equal(count_open_fds(), before);
}

TEST(a_peer_that_never_reads_is_given_up)
{
	static const uint8_t big[BODY_MAX];
	AUTO(pair_fini) struct pair p = {0};

	pair_init(&p);
	for (int i = 0; i < 20; i++)
		channel_send(p.near.ch, 'D', slice_of(big, sizeof(big)));
	assert_true(channel_backlog(p.near.ch) < ops.max_queue + 2 * BODY_MAX);
	assert_int_equal(p.near.closes, 0); /* sending never calls back */
	settle(&p);
	assert_int_equal(p.near.closes, 1);
	assert_int_equal(p.near.why.code, ERR_LIMIT);
}

TEST(a_departed_peers_last_words_are_read)
{
	AUTO(pair_fini) struct pair p = {0};

	pair_init(&p);
	channel_send(p.near.ch, 'D', S("never read"));
	send_raw(&p, S(FRAME("D", "\0", "x")), -1, 0);
	closep(&p.raw);
	channel_send(p.near.ch, 'D', S("too late"));
	settle(&p);
	assert_slice(buf_slice(&p.near.got), "x|");
	assert_int_equal(p.near.closes, 1);
	assert_string_equal(p.near.why.text, "");
}

TEST(a_pause_holds_back_frames_and_loses_none)
{
	AUTO(pair_fini) struct pair p = {0};

	pair_init(&p);
	send_raw(&p, S(FRAME("P", "\0", "1") FRAME("D", "\0", "2")), -1, 0);
	settle(&p);
	channel_pause(p.near.ch, false);
	assert_slice(buf_slice(&p.near.got), "");
	settle(&p);
	assert_slice(buf_slice(&p.near.got), "2|");
}

TEST(a_handler_may_free_its_channel)
{
	AUTO(pair_fini) struct pair p = {0};

	pair_init(&p);
	send_raw(&p, S(FRAME("Q", "\0", "1") FRAME("D", "\0", "2")), -1, 0);
	closep(&p.raw);
	settle(&p);
	assert_slice(buf_slice(&p.near.got), "1|");
	assert_int_equal(p.near.closes, 0);
}

/* As if the peer had taken it, set it to linger and closed it before we could.
 */
TEST(a_passed_socket_that_lingers_holds_nobody_up)
{
	static const uint8_t filler[64 * KIB];
	AUTO(closep) int deaf = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_in to = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
	socklen_t len = sizeof(to);
	struct linger an_hour = {1, 3600};
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct pair p;

	assert_int_equal(bind(deaf, &to, len), 0);
	assert_int_equal(getsockname(deaf, &to, &len), 0);
	assert_int_equal(listen(deaf, 1), 0);
	assert_int_equal(connect(fd, &to, sizeof(to)), 0);
	while (send(fd, filler, sizeof(filler), MSG_DONTWAIT) > 0)
		continue;
	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_LINGER, &an_hour,
				    sizeof(an_hour)),
			 0);
	pair_init(&p);
	closep(&p.raw);
	alarm(20);
	channel_send_fd(p.near.ch, 'F', S(""), fd);
	alarm(0);
	assert_int_equal(fcntl(fd, F_GETFD), -1);
	pair_fini(&p);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			frames_arrive_whole_wherever_the_stream_is_cut),
		cmocka_unit_test(a_breach_of_the_rules_ends_the_channel),
		cmocka_unit_test(stray_descriptors_do_not_pile_up),
		cmocka_unit_test(
			a_channel_that_expects_no_descriptor_takes_none),
		cmocka_unit_test(
			descriptors_keep_their_frames_behind_a_backlog),
		cmocka_unit_test(a_peer_that_never_reads_is_given_up),
		cmocka_unit_test(a_departed_peers_last_words_are_read),
		cmocka_unit_test(a_pause_holds_back_frames_and_loses_none),
		cmocka_unit_test(a_handler_may_free_its_channel),
		cmocka_unit_test(a_passed_socket_that_lingers_holds_nobody_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
