/*
 * A restored machine's TCP connections lead nowhere, which a process that only
 * reads would never learn.
 */
#pragma once

/*
 * Has each connection to the outside ask its peer whether it is still there.
 * One that is dead is then reset, and one that lives is none the worse. Does
 * nothing without the right to send raw packets.
 */
void probe_connections(void);
