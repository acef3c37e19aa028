/*
 * The names that the guest has looked up. Each has one made-up address for the
 * sandbox's life, so an address says which name a connection is for.
 */
#pragma once

#include "base/host.h"

struct names;

/* With an empty pool. */
MUST_CHECK struct names *names_new(void);
void names_free(struct names *n);
/* Before any name is added. Addresses are in host byte order. */
void names_set_pool(struct names *n, uint32_t first, uint32_t size);

MUST_CHECK bool names_find(const struct names *n, const struct host *name,
			   uint32_t *address);
/* Gives the name the next address. False if none is left. */
MUST_CHECK bool names_add(struct names *n, const struct host *name,
			  uint32_t *address);

/*
 * The name behind an address, or the address itself if it is outside the pool.
 * False for one of the pool's that no name has.
 */
MUST_CHECK bool names_reverse(const struct names *n, uint32_t address,
			      struct host *out);
