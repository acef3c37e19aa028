/* Which operation leads from which state to which. Pure, for any thread. */
#pragma once

#include "store/sandboxes.h"

/* Whether it may be asked of a sandbox in that state. */
bool verb_is_allowed(enum operation_kind kind, enum sandbox_state state);
/* Whether it takes its turn, rather than running beside the others. */
bool verb_takes_turns(enum operation_kind kind);
/* Gives the row the aim, and the passing state, that it has with op queued. */
void verb_apply(struct sandbox_row *row, const struct operation_row *op);
