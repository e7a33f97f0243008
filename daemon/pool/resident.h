/* How much memory another process holds. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Leaves out the pages of files, which the kernel can take back. 0 if the process is gone. */
uint64_t resident_bytes(pid_t pid);
