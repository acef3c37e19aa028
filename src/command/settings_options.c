#include "command/settings_options.h"

int settings_from_options(const struct cli_args *args, struct settings *s,
			  struct err *e)
{
	for (const struct cli_option *o = args->command->options;
	     o != NULL && o->name != NULL; o++) {
		struct cli_list given = cli_values(args, o->name);

		for (size_t i = 0; i < given.count; i++)
			if (settings_has_flag(o->name) &&
			    settings_flag(s, o->name,
					  o->value != NULL ? given.items[i]
							   : "on",
					  e) < 0)
				return -1;
	}
	return settings_load(s, e);
}
