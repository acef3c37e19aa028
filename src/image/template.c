#include "image/template.h"

#include <stdlib.h>
#include <string.h>

int template_open(UNUSED const struct home *home, UNUSED const char *tenant,
		  const char *name, struct template **out, struct err *e)
{
	*out = NULL;
	if (name != NULL && strcmp(name, TEMPLATE_HOST) != 0)
		return err_set(e, ERR_NOT_FOUND, "no template \"%s\"", name);
	return 0;
}

void template_free(struct template *t)
{
	free(t);
}
