/* Picks the name that a misspelt word most likely stands for. */
#pragma once

#include "core/base/text.h"

/* Start with only `word` set. */
struct suggestion {
    struct text word;
    struct text best; /* `at` is NULL while no name has been close enough */
    int distance;
};

/* Of equally close names, one of the word's length and case is kept, else the first. */
void suggestion_consider(struct suggestion *suggestion, struct text name);
