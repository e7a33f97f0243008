/* Seeded choices, the same on every host. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct dice {
    uint64_t state;
};

/* From 0 to sides - 1, by SplitMix64. */
static inline int roll(struct dice *dice, size_t sides)
{
    uint64_t bits = dice->state += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return (int)((bits ^ (bits >> 31)) % sides);
}

static inline bool one_in(struct dice *dice, size_t sides)
{
    return roll(dice, sides) == 0;
}

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PICK(dice, array) ((array)[roll(dice, COUNT(array))])
