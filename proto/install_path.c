#include "proto/install_path.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const package_patterns[] = {
    "client/python/shardprop",              /* a build folder */
    "../lib/shardprop/python/shardprop",    /* meson install */
    "../lib/python3*/*-packages/shardprop", /* a wheel */
};

/* The folder ends in a slash. */
static bool program_folder(char folder[PATH_MAX])
{
    if (!realpath("/proc/self/exe", folder))
        return false;
    strrchr(folder, '/')[1] = '\0';
    return true;
}

bool sibling_program_path(const char *name, char path[PATH_MAX])
{
    char folder[PATH_MAX];
    return program_folder(folder) && snprintf(path, PATH_MAX, "%s%s", folder, name) < PATH_MAX &&
           access(path, X_OK) == 0;
}

/* Writes a pattern that matches only this text, and returns its length. */
static size_t escape_glob(const char *text, char *pattern)
{
    size_t length = 0;
    for (; *text; text++) {
        if (strchr("*?[\\", *text))
            pattern[length++] = '\\';
        pattern[length++] = *text;
    }
    return length;
}

bool python_package_path(char path[PATH_MAX])
{
    char folder[PATH_MAX], pattern[3 * PATH_MAX];
    if (!program_folder(folder))
        return false;
    size_t start = escape_glob(folder, pattern);

    bool found = false;
    for (size_t i = 0; i < sizeof package_patterns / sizeof *package_patterns && !found; i++) {
        snprintf(pattern + start, sizeof pattern - start, "%s", package_patterns[i]);
        glob_t matches = {0};
        found = glob(pattern, 0, NULL, &matches) == 0 && realpath(matches.gl_pathv[0], path);
        globfree(&matches);
    }
    return found;
}
