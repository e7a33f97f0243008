/* Makes one allocation fail, and counts those not yet freed. Link with `allocation_link_args`. */
#pragma once

#include <stdbool.h>

/* Runs `attempt` with its first allocation failing, then its second, and so on until none does.
 * No attempt may leak. Returns how many failed. */
int fail_each_allocation(void (*attempt)(void));

/* Whether the current attempt has met its failure. */
bool allocation_has_failed(void);

/* Since the program started. */
long allocations_made(void);
