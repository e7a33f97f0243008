#include "client/cli/output_file.h"

#include <sys/stat.h>

bool may_write_output(const struct invocation *invocation, const char *flag, const char *kind,
                      bool (*is_own)(FILE *file))
{
    const char *path = flag_value(invocation, flag);
    struct stat status;
    if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return true;
    FILE *file = fopen(path, "re");
    bool may_write = file && is_own(file);
    if (file)
        fclose(file);
    if (!may_write)
        misused(invocation, "--%s would write over %s, which is not %s; name another file", flag,
                path, kind);
    return may_write;
}
