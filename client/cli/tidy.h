/* Turns a request as a person wrote it into the protocol's form. The wire takes only that form,
 * so none of this is on the daemon's path. */
#pragma once

#include "client/cli/overload.h"

void tidier_init(struct tidier *tidier);
void tidier_destroy(struct tidier *tidier);

/* Takes the release from a request or a graph. tidy_request() does that too. */
void tidier_follow(struct tidier *tidier, const json_t *request);

/* Respells the meshes and tensors of a request with its "kwargs", or a graph with its "inputs". */
void tidy_parts(json_t *request, const char *named_values);

/* Edits the request. Returns false if it should not be sent, with the reason in `note`. Otherwise
 * `note` is empty, or a hint to add to the message if the request is refused as malformed. */
bool tidy_request(struct tidier *tidier, json_t *request, char note[NOTE_BYTES]);
