/* The file that `graph` and `plan` take. */
#pragma once

#include "client/cli/command.h"
#include "client/cli/graph/model.h"

/* `title` is the file's name, made printable. */
typedef bool graph_user(const struct invocation *invocation, const struct model *model,
                        const char *title);

/* Checks the flags that both commands have, reads the operand, and hands it on with --torch and the
 * GPU's flags applied. Returns the exit status. */
int with_graph_file(const struct invocation *invocation, graph_user *use);
