#include "core/meta/schema.h"

#include "core/meta/schemas.inc"

const int schema_count = sizeof schemas / sizeof schemas[0];
