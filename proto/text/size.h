#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Takes 512M, 1.5G, 512Mi, 512MB and "512 MiB"; every unit is a power of 1024. False below `least`.
 */
bool read_size(const char *text, double least, size_t *size);
