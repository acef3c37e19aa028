/* A file that the operator named. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "provider/job.h"

int file_fetch(struct job *j, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(PROVIDER_VALUE_MAX + 2);
	AUTO(freep) char *path = slice_dup(j->source.parts[SOURCE_TARGET]);
	AUTO(closep)
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_sys(e, "open the file");
	if (!S_ISREG(st.st_mode))
		return err_set(e, ERR_INVALID, "it is not a regular file");
	if (fd_read_all(fd, &text, e) < 0 || job_confine(e) < 0)
		return -1;
	return job_take_text(j, buf_slice(&text), e);
}
