#include "runtime/program.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/slice.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

bool program_at(const char *file, char path[static PATH_MAX])
{
	struct stat st;

	return realpath(file, path) != NULL && stat(path, &st) == 0 &&
	       S_ISREG(st.st_mode) && access(path, X_OK) == 0;
}

bool program_find(const char *name, char path[static PATH_MAX])
{
	const char *folders = getenv("PATH");
	struct slice rest = slice_str(folders != NULL ? folders : DEFAULT_PATH);

	while (rest.len > 0) {
		struct slice folder = slice_cut(&rest, ':');
		AUTO(freep)
		char *file = xasprintf("%.*s/%s", SLICE_FMT(folder), name);

		if (slice_starts(folder, S("/")) && program_at(file, path))
			return true;
	}
	return false;
}
