/* The PyTorch releases that have rules. docs/releases.md says how to add or drop one. */
#pragma once

#include "core/base/text.h"

/* Oldest first, each with the version that it was compared with. `./dev` reads this list too. */
#define EACH_RELEASE(X)     \
    X(TORCH_2_14, "2.14.1") \
    X(TORCH_2_15, "2.15.0") \
    X(TORCH_2_16, "2.16.0")

enum release {
#define X(name, version) name,
    EACH_RELEASE(X)
#undef X
        RELEASE_COUNT,
    OLDEST_RELEASE = 0,
    NEWEST_RELEASE = RELEASE_COUNT - 1,
};

extern const char *const release_versions[RELEASE_COUNT];

/* The PyTorch that a request asks about. */
struct torch_build {
    struct text version;  /* as the request gave it; empty if it gave none */
    enum release release; /* the newest if there are no rules for that version */
    bool lacks_rules;
    bool is_rocm;
};

/* Reads "2.16", "2.16.0" or "2.16.0+cu132". A nightly or another pre-release lacks rules. False if
 * the text is no version. */
bool torch_build_parse(struct text version, struct torch_build *build);
