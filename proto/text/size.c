#include "proto/text/size.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool read_size(const char *text, double least, size_t *size)
{
    static const char prefixes[] = "KMGT";
    char *unit;
    double bytes = strtod(text, &unit);
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        bytes *= (double)(1ULL << (10 * (prefix - prefixes + 1)));
        unit += unit[1] == 'i' || unit[1] == 'I' ? 2 : 1;
    }
    if ((*unit && strcasecmp(unit, "B") != 0) || !(bytes >= least && bytes < 0x1p62))
        return false;
    *size = (size_t)bytes;
    return true;
}
