#include "proto/paths/install_path.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WHEEL_PATTERN "../lib*/python3*/*-packages/shardprop"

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

/* The pattern starts at the program's folder. */
static bool find(const char *relative, char path[PATH_MAX])
{
    char folder[PATH_MAX], pattern[3 * PATH_MAX];
    if (!program_folder(folder))
        return false;
    size_t start = escape_glob(folder, pattern);
    snprintf(pattern + start, sizeof pattern - start, "%s", relative);
    glob_t matches = {0};
    bool found = glob(pattern, 0, NULL, &matches) == 0 && realpath(matches.gl_pathv[0], path);
    globfree(&matches);
    return found;
}

bool python_package_path(char path[PATH_MAX])
{
    return find("client/python/shardprop", path) ||           /* a build folder */
           find("../lib/shardprop/python/shardprop", path) || /* meson install */
           find(WHEEL_PATTERN, path) ||                       /* pip install */
           find("../shardprop/_boot/..", path);               /* pip install --target */
}

const char *default_python(void)
{
    static char python[PATH_MAX];
    char package[PATH_MAX];
    bool beside = find(WHEEL_PATTERN, package) && sibling_program_path("python3", python);
    return beside ? python : "python3";
}
