/* The built-in workload. */
#pragma once

#include <jansson.h>

/* An array of requests, the caller's to release. */
json_t *transformer_requests(void);
