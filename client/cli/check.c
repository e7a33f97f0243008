/* `shardprop check`: starts the comparison, which is in Python because DTensor is. */
#include "client/cli/command.h"
#include "proto/paths/install_path.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int run_check(const struct invocation *invocation)
{
    char package[PATH_MAX], script[PATH_MAX + sizeof "/_check/__main__.py"];
    if (!python_package_path(package))
        return complain("the Python package is missing: build with Python's headers installed");
    snprintf(script, sizeof script, "%s/_check/__main__.py", package);

    const char *usual = getenv("SHARDPROP_PYTHON");
    const char *python =
        flag_value(invocation, "python") ?: (usual && *usual ? usual : default_python());
    execlp(python, python, script, NULL);
    return complain("cannot run %s: %m; --python names the Python that has your PyTorch", python);
}

const struct command check_command = {
    .name = "check",
    .run = run_check,
    .flags = {{"python", "PATH",
               "the Python that has the PyTorch; else $SHARDPROP_PYTHON, else that of the\n"
               "environment that shardprop is installed in, else python3"}},
    .usage = "[--python PATH]",
    .summary = "find the ops that can be served on a PyTorch that is not recognised",
    .details =
        "Compares that PyTorch's DTensor with the rules, op by op, and prints the ops that "
        "differ.\n"
        "The adapter then serves those that agree. The result is a file in\n"
        "$XDG_CACHE_HOME/shardprop, else ~/.cache/shardprop, which can be copied into an image.\n"
        "It takes a few minutes, and no GPU.",
};
