#include "keeper/hide.h"

#include <sys/stat.h>

#include "base/key_paths.h"
#include "base/mem.h"

/* Those that are opened through a link, as a dotfile manager may leave one. */
static const char *const linkable[] = {
	"config.yaml",
	KEY_PATHS_FILE,
	"store.db",
	"vault/master.key",
};

int hide_list(const struct settings *s, struct arena *arena,
	      struct strings *out, struct err *e)
{
	AUTO(buf_fini) struct buf keys = buf_new(KEY_PATHS_MAX);

	strings_add(out, arena, slice_str(s->home.path));
	if (s->master_key_file != NULL)
		strings_add(out, arena, slice_str(s->master_key_file));
	for (size_t i = 0; i < ARRAY_LEN(linkable); i++) {
		AUTO(freep)
		char *path = xasprintf("%s/%s", s->home.path, linkable[i]);
		struct stat st;

		if (lstat(path, &st) == 0 && S_ISLNK(st.st_mode))
			strings_add(out, arena, slice_str(path));
	}
	if (key_paths_read(s->home.path, &keys, e) < 0)
		return -1;
	for (struct slice rest = buf_slice(&keys); rest.len > 0;)
		strings_add(out, arena, slice_cut(&rest, '\n'));
	return 0;
}
