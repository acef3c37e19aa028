/*
 * A connection from the guest until we know what it carries. It is then
 * relayed, served as HTTP or reset.
 */
#pragma once

#include "gateway/gateway.h"

/* Takes fd. The address, in host byte order, is the one the guest dialled. */
void flow_start(struct gateway *g, int fd, uint32_t address, uint16_t port);
