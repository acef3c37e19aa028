/* Tables whose routes are still to come. */
#include "server/route.h"

const struct route envd_routes[] = {{0}};
const struct route envd_port_routes[] = {{0}};

/* Of volumes. */

const struct route volume_routes[] = {{0}};
