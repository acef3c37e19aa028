/* airlock-builder --plan: see image/plan.h. */
#pragma once

/* Returns at once, and leaves the build to processes that outlive the server.
 */
int plan_main(void);
