/*
 * What runtime/runtime.h promises, asked of every runtime. The guest here is a
 * shell that reads its commands from the stream and answers on it.
 */
#include "unit/unit.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/runtime.h"
#include "support/scratch.h"

#define PATIENCE_MS 30000
#define SHELL_GUEST "#!/bin/sh\nexec /bin/bash --norc -s <&3\n"

static const char *const runtime_names[] = {"namespace"};
static const struct runtime_ops *ops;

struct fixture {
	char *path;
	char id[32];
	struct runtime_shape shape;
	struct runtime *rt;
	char answer[4096];
};

static void set_guest(struct fixture *f, const char *text)
{
	struct err e;

	closep(&f->shape.guest_program);
	assert_int_equal(
		file_write(f->shape.folder, "guest", slice_str(text), 0755, &e),
		0);
	f->shape.guest_program =
		openat(f->shape.folder, "guest", O_PATH | O_CLOEXEC);
}

static int set_up(void **state)
{
	struct fixture *f = *state = NEW(struct fixture);

	f->path = scratch_new();
	snprintf(f->id, sizeof(f->id), "contract-%d", getpid());
	f->shape = (struct runtime_shape){
		.id = f->id,
		.folder = open(f->path, O_RDONLY | O_CLOEXEC),
		.guest_program = -1,
	};
	set_guest(f, SHELL_GUEST);
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	runtime_destroy(f->rt);
	closep(&f->shape.folder);
	closep(&f->shape.guest_program);
	scratch_remove(&f->path);
	free(f);
	return 0;
}

static void await(int fd)
{
	struct pollfd wanted = {.fd = fd, .events = POLLIN};

	assert_int_equal(poll(&wanted, 1, PATIENCE_MS), 1);
}

static void tell(struct fixture *f, const char *command)
{
	assert_true(dprintf(f->rt->stream, "%s\n", command) > 0);
}

/* One line, without its end. */
static const char *hear(struct fixture *f)
{
	for (size_t n = 0; n < sizeof(f->answer); n++) {
		await(f->rt->stream);
		assert_int_equal(read(f->rt->stream, &f->answer[n], 1), 1);
		if (f->answer[n] == '\n') {
			f->answer[n] = '\0';
			return f->answer;
		}
	}
	fail_msg("the answer is too long");
	return "";
}

/* What the command prints, with single spaces between its words. */
static const char *ask(struct fixture *f, const char *command)
{
	AUTO(freep) char *line = xasprintf("echo $(%s) >&3", command);

	tell(f, line);
	return hear(f);
}

static void start(struct fixture *f)
{
	struct err e;

	if (runtime_prepare(ops, &f->shape, &f->rt, &e) < 0)
		fail_msg("%s", e.text);
	/* Before any test sends a packet. */
	assert_string_equal(ask(f, "sed -n 's/:.*//p' /proc/net/dev"), "lo");
}

static void refused(struct fixture *f, const char *why)
{
	struct err e;

	assert_int_equal(runtime_prepare(ops, &f->shape, &f->rt, &e), -1);
	assert_contains(e.text, why);
	assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

static void guest_starts_alone(void **state)
{
	struct fixture *f = *state;
	AUTO(closep) int careless = open("/", O_RDONLY);

	assert_true(careless >= 0);
	set_guest(f, "#!/bin/sh\n"
		     "export -p | grep -v PWD | wc -l >&3\n"
		     "exec /bin/bash --norc -s <&3\n");
	struct err e;
	assert_int_equal(runtime_prepare(ops, &f->shape, &f->rt, &e), 0);
	assert_string_equal(hear(f), "0");
	/* Its pid, its session and its terminal. */
	assert_string_equal(ask(f, "cut -d' ' -f1,6,7 /proc/$$/stat"), "1 1 0");
	assert_string_equal(ask(f, "cd /proc/self/fd; echo 3* [4-9] ??"),
			    "3 4 ??"); /* the last lists the others */
	assert_string_equal(ask(f, "readlink /proc/1/fd/[12]"),
			    "/dev/null /dev/null");
	assert_string_equal(ask(f, "grep ^Seccomp: /proc/1/status"),
			    "Seccomp: 2");
}

static void user_is_as_reported(void **state)
{
	struct fixture *f = *state;

	start(f);
	assert_int_equal(f->rt->uid, RUNTIME_USER_UID);
	assert_string_equal(ask(f, "id -un"), f->rt->one_id ? "user" : "root");
	assert_string_equal(ask(f, "stat -c %U /home/user"), "user");
	assert_string_equal(
		ask(f, "touch /etc/airlock/a /etc/ssl/certs/a && echo done"),
		"done");
	assert_string_equal(f->rt->caveats, "");
}

static void connections_come_to_the_listener(void **state)
{
	struct fixture *f = *state;
	struct sockaddr_in to = {0}, from = {0};
	socklen_t len = sizeof(to);

	start(f);
	tell(f, "echo hello >/dev/tcp/203.0.113.7/8443");
	await(f->rt->tcp_listener);

	AUTO(closep)
	int conn = accept4(f->rt->tcp_listener, &from, &len, SOCK_CLOEXEC);
	assert_int_equal(getsockname(conn, &to, &len), 0);
	assert_string_equal(inet_ntoa(to.sin_addr), "203.0.113.7");
	assert_int_equal(ntohs(to.sin_port), 8443);
	assert_int_equal(ntohl(from.sin_addr.s_addr), RUNTIME_GUEST_ADDR);

	closep(&f->rt->tcp_listener);
	assert_contains(ask(f, "(: >/dev/tcp/203.0.113.7/8443) 2>&1"),
			"refused");
}

static void look_up(struct fixture *f, const char *resolver)
{
	AUTO(freep)
	char *command = xasprintf(
		"exec 5<>/dev/udp/%s/53; echo query >&5; head -1 <&5 >&3",
		resolver);
	_Alignas(struct cmsghdr) char control[128];
	char query[16] = "";
	struct sockaddr_in from;
	struct msghdr message = {
		.msg_name = &from,
		.msg_namelen = sizeof(from),
		.msg_iov = &(struct iovec){query, sizeof(query) - 1},
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control),
	};
	struct in_pktinfo info;

	tell(f, command);
	await(f->rt->dns_socket);
	message.msg_iov->iov_len =
		(size_t)recvmsg(f->rt->dns_socket, &message, 0);
	assert_string_equal(query, "query\n");
	memcpy(&info, CMSG_DATA((struct cmsghdr *)control), sizeof(info));
	assert_int_equal(info.ipi_addr.s_addr, inet_addr(resolver));
	/* The same control message makes the answer come from that address. */
	assert_true(sendmsg(f->rt->dns_socket, &message, 0) > 0);
	assert_string_equal(hear(f), "query");
}

static void lookups_come_to_the_socket(void **state)
{
	start(*state);
	look_up(*state, "203.0.113.7");
	look_up(*state,
		inet_ntoa((struct in_addr){htonl(RUNTIME_GATEWAY_ADDR)}));
}

static void other_traffic_fails_at_once(void **state)
{
	struct fixture *f = *state;

	start(f);
	assert_contains(ask(f, "(echo >/dev/udp/203.0.113.7/443) 2>&1"),
			"not permitted");
	assert_contains(ask(f, "(: >/dev/tcp/2001:db8::1/443) 2>&1"), "/443: ");
}

static void exit_is_reported(void **state)
{
	struct fixture *f = *state;

	start(f);
	tell(f, "sleep 1000 & exit 7");
	await(f->rt->pidfd);

	struct runtime_end end = runtime_stop(f->rt);
	assert_true(WIFEXITED(end.status));
	assert_int_equal(WEXITSTATUS(end.status), 7);
	assert_false(end.out_of_memory);
}

static void stop_ends_everything(void **state)
{
	struct fixture *f = *state;
	char byte = 0;

	start(f);
	tell(f, "setsid sh -c 'echo >&3; exec sleep 1000' &");
	hear(f);
	assert_int_equal(WTERMSIG(runtime_stop(f->rt).status), SIGKILL);
	/* Nothing holds the other end any more. */
	assert_int_equal(read(f->rt->stream, &byte, 1), 0);
	assert_int_equal(WTERMSIG(runtime_stop(f->rt).status), SIGKILL);
}

static void bad_shapes_leave_nothing(void **state)
{
	struct fixture *f = *state;
	struct runtime_mount mount = {"/no/such/folder", "/mnt"};
	struct err e;

	f->shape.limits.pids = 100;
	f->shape.user = "alice";
	refused(f, "no user \"alice\"");
	f->shape.user = NULL;
	f->shape.mounts = &mount;
	f->shape.mount_count = 1;
	refused(f, "/no/such/folder");
	mount = (struct runtime_mount){"/usr", "/etc/passwd"};
	refused(f, "only one of them is a folder");
	f->shape.mount_count = 0;
	set_guest(f, "not a program");
	refused(f, "execute the guest");
	assert_int_equal(runtime_sweep(f->shape.folder, &e), 0);
	set_guest(f, SHELL_GUEST);
	start(f); /* under the same id */
}

TEST(names_are_never_swapped)
{
	const struct runtime_ops *chosen = NULL;
	struct err e;

	assert_int_equal(
		runtime_select("auto", &(struct runtime_shape){0}, &chosen, &e),
		0);
	assert_int_equal(
		runtime_select("vm", &(struct runtime_shape){0}, &chosen, &e),
		-1);
	assert_contains(e.text, "\"vm\"");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(guest_starts_alone),
		CASE(user_is_as_reported),
		CASE(connections_come_to_the_listener),
		CASE(lookups_come_to_the_socket),
		CASE(other_traffic_fails_at_once),
		CASE(exit_is_reported),
		CASE(stop_ends_everything),
		CASE(bad_shapes_leave_nothing),
		cmocka_unit_test(names_are_never_swapped),
	};
	int failed = 0;

	for (size_t i = 0; i < ARRAY_LEN(runtime_names); i++) {
		struct err e;

		REQUIRE(runtime_select(runtime_names[i],
				       &(struct runtime_shape){0}, &ops,
				       &e) == 0);
		failed += cmocka_run_group_tests_name(ops->name, tests, NULL,
						      NULL);
	}
	return failed != 0;
}
