/* Tables whose routes are still to come. */
#include "server/route.h"

/* Of volumes. */

const struct route volume_routes[] = {{0}};
