/* What each instruction but FROM does to its stage. */
#pragma once

#include "builder/dockerfile/stage.h"

/* Refuses an instruction or a flag that is not supported. */
MUST_CHECK int instruction_check(const struct step *step, struct err *e);
/* For a step that has passed the check. */
MUST_CHECK int instruction_apply(struct stage *s, const struct step *step,
				 struct err *e);

/* The expanded value of a flag, or NULL if the step does not have it. */
MUST_CHECK int instruction_flag(struct stage *s, const struct step *step,
				const char *name, const char **out,
				struct err *e);

MUST_CHECK int instruction_run(struct stage *s, const struct step *step,
			       struct err *e);
/* COPY or ADD */
MUST_CHECK int instruction_copy(struct stage *s, const struct step *step,
				struct err *e);
MUST_CHECK int instruction_workdir(struct stage *s, const struct step *step,
				   struct err *e);
