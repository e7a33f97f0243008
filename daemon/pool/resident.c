#include "daemon/pool/resident.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The value of a line of /proc/PID/status, if it has this name. */
static uint64_t bytes_in(const char *line, const char *name)
{
    size_t length = strlen(name);
    return strncmp(line, name, length) == 0 ? strtoull(line + length, NULL, 10) * 1024 : 0;
}

uint64_t resident_bytes(pid_t pid)
{
    char path[32], line[256];
    snprintf(path, sizeof path, "/proc/%d/status", (int)pid);
    FILE *status = fopen(path, "re");
    if (!status)
        return 0;
    uint64_t bytes = 0;
    while (fgets(line, sizeof line, status))
        bytes += bytes_in(line, "VmRSS:") + bytes_in(line, "VmSwap:") - bytes_in(line, "RssFile:");
    fclose(status);
    return bytes;
}
