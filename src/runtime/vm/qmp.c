/* QEMU writes one object to a line, and always in one way. */
#include "runtime/vm/qmp.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/mem.h"
#include "base/text.h"

#define COMPLAINT_MAX ((size_t)400)

enum qmp_line qmp_classify(struct slice line)
{
	if (slice_starts(line, S("{\"QMP\":")))
		return QMP_GREETING;
	if (slice_starts(line, S("{\"return\":")))
		return QMP_RETURN;
	return slice_starts(line, S("{\"error\":")) ? QMP_ERROR : QMP_OTHER;
}

struct slice qmp_member(struct slice line, const char *name)
{
	AUTO(freep) char *key = xasprintf("\"%s\": ", name);

	while (line.len > 0 && !slice_starts(line, slice_str(key)))
		line = slice_skip(line, 1);
	line = slice_skip(line, strlen(key));
	if (!slice_starts(line, S("\"")))
		return slice_head(line, MIN(slice_find(line, ','),
					    slice_find(line, '}')));
	line = slice_skip(line, 1);
	return slice_cut(&line, '"');
}

/* It stays at the start of vm->heard until the next is read. */
static int read_line(struct vm *vm, struct slice *line, struct err *e)
{
	struct buf *heard = &vm->heard;

	buf_consume(heard, vm->heard_len);
	vm->heard_len = 0;
	while (!slice_has(buf_slice(heard), '\n')) {
		size_t room = QMP_LINE_MAX - buf_len(heard);

		if (room == 0)
			return err_set(e, ERR_LIMIT, "its answer is too long");
		if (vm_wait(vm, vm->control, e) < 0)
			return -1;

		ssize_t n =
			recv(vm->control, buf_reserve(heard, room), room, 0);
		if (n < 0 && errno == EAGAIN)
			continue;
		if (n <= 0)
			return err_set(e, ERR_FAILED, "it did not answer");
		buf_commit(heard, (size_t)n);
	}
	vm->heard_len = slice_find(buf_slice(heard), '\n') + 1;
	*line = slice_head(buf_slice(heard), vm->heard_len);
	return 0;
}

static int send_command(struct vm *vm, const char *command,
			const char *arguments, int fd, struct err *e)
{
	AUTO(freep)
	char *text = xasprintf("{\"execute\":\"%s\",\"arguments\":{%s}}",
			       command, arguments);
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(fd))];
	} rights = {.room = {0}};
	struct iovec body = {text, strlen(text)};
	struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};

	if (fd >= 0) {
		message.msg_control = &rights;
		message.msg_controllen = sizeof(rights);
		rights.header.cmsg_len = CMSG_LEN(sizeof(fd));
		rights.header.cmsg_level = SOL_SOCKET;
		rights.header.cmsg_type = SCM_RIGHTS;
		memcpy(rights.room + CMSG_LEN(0), &fd, sizeof(fd));
	}
	if (sendmsg(vm->control, &message, MSG_NOSIGNAL) ==
	    (ssize_t)body.iov_len) {
		vm->answers_owed++;
		return 0;
	}
	return errno == EPIPE ? err_set(e, ERR_FAILED, "it has hung up")
			      : err_sys(e, "send");
}

static void note_version(struct vm *vm, struct slice greeting)
{
	uint64_t major = 0, minor = 0;

	if (slice_to_u64(qmp_member(greeting, "major"), UINT16_MAX, &major) &&
	    slice_to_u64(qmp_member(greeting, "minor"), UINT16_MAX, &minor))
		snprintf(vm->stamp.version, sizeof(vm->stamp.version),
			 "%" PRIu64 ".%" PRIu64, major, minor);
}

static int complain(struct slice line, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(4 * COMPLAINT_MAX);

	text_printable(&text,
		       slice_head(qmp_member(line, "desc"), COMPLAINT_MAX));
	return err_set(e, ERR_FAILED, "%.*s", SLICE_FMT(buf_slice(&text)));
}

/* Passes over the answers to commands for which we stopped waiting. */
static int await_answer(struct vm *vm, struct slice *line, struct err *e)
{
	enum qmp_line kind = QMP_OTHER;

	while (vm->answers_owed > 0) {
		if (read_line(vm, line, e) < 0)
			return -1;
		kind = qmp_classify(*line);
		if (kind == QMP_GREETING && vm->stamp.version[0] == '\0')
			note_version(vm, *line);
		if (kind == QMP_RETURN || kind == QMP_ERROR)
			vm->answers_owed--;
	}
	return kind == QMP_RETURN ? 0 : complain(*line, e);
}

/* QEMU takes no command before this one. */
static int greet(struct vm *vm, struct err *e)
{
	struct slice line = {0};

	if (vm->heard.cap > 0)
		return 0;
	vm->heard = buf_new(QMP_LINE_MAX);
	if (send_command(vm, "qmp_capabilities", "", -1, e) < 0)
		return -1;
	return await_answer(vm, &line, e);
}

int qmp_call(struct vm *vm, const char *command, const char *arguments, int fd,
	     struct slice *answer, struct err *e)
{
	struct slice line = {0};

	if (greet(vm, e) < 0 ||
	    send_command(vm, command, arguments, fd, e) < 0 ||
	    await_answer(vm, &line, e) < 0)
		return err_wrap(e, "QEMU: %s", command);
	if (answer != NULL)
		*answer = line;
	return 0;
}
