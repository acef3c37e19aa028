#include "runtime/firecracker/api.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fd.h"
#include "runtime/firecracker/answer.h"

#define BODY_MAX (2 * KIB)

/* The folder is the VMM's, so the name might be a link to a socket of ours. */
static bool try_connect(int site, int api)
{
	AUTO(closep)
	int place = openat(site, API_SOCKET, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct sockaddr_un sun = {.sun_family = AF_UNIX};

	snprintf(sun.sun_path, sizeof(sun.sun_path), "/proc/self/fd/%d", place);
	return place >= 0 &&
	       connect(api, (struct sockaddr *)&sun, sizeof(sun)) == 0;
}

int api_connect(struct vm *vm, struct err *e)
{
	AUTO(closep)
	int api =
		socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (api < 0)
		return err_sys(e, "make a socket");
	while (!try_connect(vm->site, api)) {
		if (errno != ENOENT && errno != ECONNREFUSED)
			return err_sys(e, "connect to Firecracker's API");
		if (vm_wait(vm, -1, e) < 0)
			return -1;
	}
	return TAKE_FD(api);
}

/* With `out`, the answer is to have a body. */
static int await_answer(struct vm *vm, int api, struct buf *out, struct err *e)
{
	uint8_t answer[ANSWER_MAX];
	struct slice body = {0};
	size_t len = 0;
	int done = 0;

	while (done == 0) {
		if (len == sizeof(answer))
			return err_set(e, ERR_LIMIT, "its answer is too long");
		if (vm_wait(vm, api, e) < 0)
			return -1;

		ssize_t n = recv(api, answer + len, sizeof(answer) - len, 0);
		if (n < 0 && errno == EAGAIN)
			continue;
		if (n <= 0)
			return err_set(e, ERR_FAILED, "it did not answer");
		len += (size_t)n;
		done = out != NULL
			       ? firecracker_answer_body(slice_of(answer, len),
							 &body, e)
			       : firecracker_answer(slice_of(answer, len), e);
	}
	if (out != NULL)
		buf_put(out, body);
	return done < 0 ? -1 : 0;
}

static int exchange(struct vm *vm, int api, const char *method,
		    const char *path, const char *body, struct buf *out,
		    struct err *e)
{
	AUTO(buf_fini) struct buf request = buf_new(2 * BODY_MAX);

	buf_printf(
		&request,
		"%s %s HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
		method, path, strlen(body), body);

	/* The last was answered, so the socket has room for all of this one. */
	struct slice bytes = buf_slice(&request);
	if (send(api, bytes.ptr, bytes.len, MSG_NOSIGNAL) != (ssize_t)bytes.len)
		err_fill_sys(e, "send");
	else if (await_answer(vm, api, out, e) == 0)
		return 0;
	return err_wrap(e, "Firecracker: %s %s", method, path);
}

PRINTF(6, 0)
static int tell(struct vm *vm, int api, const char *method, const char *path,
		struct err *e, const char *fmt, va_list args)
{
	char body[BODY_MAX];
	int len = vsnprintf(body, sizeof(body), fmt, args);

	REQUIRE((size_t)len < sizeof(body));
	return exchange(vm, api, method, path, body, NULL, e);
}

int api_put(struct vm *vm, int api, const char *path, struct err *e,
	    const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	int result = tell(vm, api, "PUT", path, e, fmt, args);
	va_end(args);
	return result;
}

int api_patch(struct vm *vm, int api, const char *path, struct err *e,
	      const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	int result = tell(vm, api, "PATCH", path, e, fmt, args);
	va_end(args);
	return result;
}

/* The body is {"firecracker_version":"1.16.1"}. */
int api_learn_version(struct vm *vm, int api, struct err *e)
{
	AUTO(buf_fini) struct buf body = buf_new(ANSWER_MAX);
	uint64_t major = 0, minor = 0;

	if (exchange(vm, api, "GET", "/version", "", &body, e) < 0)
		return -1;

	struct slice rest = buf_slice(&body);
	slice_cut(&rest, ':');
	slice_cut(&rest, '"');
	if (!slice_to_u64(slice_cut(&rest, '.'), UINT16_MAX, &major) ||
	    !slice_to_u64(slice_cut(&rest, '.'), UINT16_MAX, &minor))
		return err_set(e, ERR_INVALID,
			       "Firecracker did not say its version");
	snprintf(vm->stamp.version, sizeof(vm->stamp.version),
		 "%" PRIu64 ".%" PRIu64, major, minor);
	return 0;
}
