#include "cli/container.h"

#include "cli/container_files.h"
#include "command/cli.h"

static int print(struct slice file, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(file.len);

	buf_put(&text, file);
	return cli_print(&text, e);
}

int container_print_flags(struct err *e)
{
	return print(S(CONTAINER_FLAGS), e);
}

int container_print_seccomp(struct err *e)
{
	return print(S(CONTAINER_SECCOMP), e);
}
