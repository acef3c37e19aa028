/* airlock-builder as shelf_errand() starts it. */
#pragma once

/* Returns the exit status. */
int errand_main(void);
