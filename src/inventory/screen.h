/* The search that `airlock run` asks for: see wire/screen.h. */
#pragma once

#include "base/err.h"

/* Takes the arguments after SCREEN_FLAG, up to a NULL. */
MUST_CHECK int screen(char *const *words, struct err *e);
