/* Finds the product's other parts from the running program, so that an installation can move. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* The file of this name in the running program's folder. False if there is none. */
bool sibling_program_path(const char *name, char path[PATH_MAX]);

/* The folder of the Python package `shardprop`, in a build folder, under an install prefix, or in
 * the site-packages of the program's environment. False if there is none. */
bool python_package_path(char path[PATH_MAX]);

/* The Python of the environment that pip installed the program into, else "python3". */
const char *default_python(void);
