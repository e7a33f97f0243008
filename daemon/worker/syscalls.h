/* The system calls that a worker may make. */
#pragma once

#include <stdbool.h>

/* Every other call fails with EPERM from here on. False if the kernel has no seccomp filters. */
bool restrict_syscalls(bool with_gpu, bool with_landlock);
