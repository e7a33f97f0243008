/* The flags that set a request's or a graph's meshes, and the names that meshes are shown by. */
#pragma once

#include "client/cli/command.h"
#include "client/cli/tidy.h"

#define DEVICES_PER_HOST_FLAG                                                    \
    {                                                                            \
        "devices-per-host", "N",                                                 \
            "how many devices share a host's fast links; 8 unless the file says" \
    }

/* Reports the first bad --mesh or --devices-per-host as misused() does. */
bool mesh_flags_are_valid(const struct invocation *invocation);

/* Gives a request or a graph new meshes: its own as `written` (a --mesh, or NULL) and
 * --devices-per-host change them. Returns false if they do not fit, with the reason in `note`. */
bool apply_mesh_flags(const struct invocation *invocation, const char *written, json_t *request,
                      char note[NOTE_BYTES]);

/* New JSON strings: "dp=2,tp=4" or "2x4"; and "tp" or "mesh dimension 1". */
json_t *describe_meshes(const json_t *meshes);
json_t *describe_mesh_dimension(const json_t *meshes, size_t mesh, size_t dimension);
