/* Reports changes to a file or a folder as they happen. */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "guest/services/call.h"
#include "guest/services/path.h"
#include "guest/services/tree.h"

static void on_change(UNUSED struct tree *t, enum change_kind kind,
		      const char *path)
{
	uint8_t room[1 + PATH_MAX];
	struct buf body = buf_over(room, sizeof(room));

	buf_u8(&body, (uint8_t)kind);
	buf_str(&body, path);
	call_say(RECORD_EVENT, buf_slice(&body));
}

int serve_watch(char *const *args, struct err *e)
{
	AUTO(tree_close)
	struct tree tree = {
		.recursive = call_number(args[1]) != 0,
		.on_change = on_change,
		.fd = -1,
	};
	char path[PATH_MAX];

	if (path_absolute(args[0], path, e) < 0 || tree_open(&tree, e) < 0 ||
	    tree_add(&tree, path, e) < 0)
		return -1;
	call_say(RECORD_READY, S(""));

	struct pollfd waits[] = {{tree.fd, POLLIN}, {STDOUT_FILENO, 0}};
	while (tree.count > 0 && waits[1].revents == 0) {
		if (poll(waits, ARRAY_LEN(waits), -1) < 0 && errno != EINTR)
			return err_sys(e, "wait");
		tree_read(&tree);
	}
	return 0;
}
