/* Lets all ranks share one worker's answer. Their requests differ only in the meshes' coordinates.
 * DTensor's choice cannot depend on those, or ranks would hang; only the local sizes do. */
#pragma once

#include "proto/service/responder.h"

/* Both take a responder that has read the rank's request. */

bool is_first_rank(const struct responder *responder);

/* Turns the first rank's reply, which has no local_call, into this rank's. False if the rank must
 * ask for its own. */
bool reply_for_rank(struct responder *responder, struct text first_reply, struct buffer *out);

/* Writes the first rank's request, given any rank's. False if out of memory. */
bool request_for_first_rank(struct text request, struct buffer *out);
