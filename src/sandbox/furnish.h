/* Variables, files and commands that presets add to a sandbox. */
#pragma once

#include "sandbox/install.h"

/* Unless the spec has that variable already. */
void furnish_env(struct spec *s, const char *name, struct slice value);

/* One more setting of git's, after any that the spec's variables give. */
MUST_CHECK int furnish_git(struct spec *s, const char *key, const char *value,
			   struct err *e);

/* As LINK_FILES has it. */
void furnish_file(struct spec *s, const char *path, struct slice release,
		  struct slice content);

/* Puts an installation, once it is mounted, on PATH under that name. */
void furnish_command(struct spec *s, const char *name,
		     const struct install *in);
