#include "wire/action.h"

static bool is_name(struct slice name)
{
	for (size_t i = 0; i < name.len; i++)
		if (!ascii_is_alnum(name.ptr[i]) &&
		    !slice_has(S("_.:/-"), name.ptr[i]))
			return false;
	return name.len > 0 && name.len <= ACTION_NAME_LEN;
}

int action_name_check(struct slice name, struct err *e)
{
	if (is_name(name))
		return 0;
	return err_set(
		e, ERR_INVALID,
		"an action's name is 1 to %d letters, digits and _ . : / -",
		ACTION_NAME_LEN);
}
