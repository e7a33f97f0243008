#include "core/meta/placement.h"

#include "core/meta/bounds.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const char *const reduce_names[REDUCE_COUNT] = {
    "sum", "avg", "min", "max", "product", "band", "bor", "bxor",
};

static bool read_integer(struct text *text, int64_t *value)
{
    bool negative = text_skip(text, "-");
    size_t digits = 0;
    for (*value = 0; digits < text->length; digits++) {
        int digit = text->at[digits] - '0';
        if (digit < 0 || digit > 9)
            break;
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, digit, value))
            return false;
    }
    text->at += digits;
    text->length -= digits;
    *value = negative ? -*value : *value;
    return digits > 0;
}

static bool read_dim(struct text *text, struct placement *placement)
{
    int64_t dim;
    if (!read_integer(text, &dim) || dim < INT32_MIN || dim > INT32_MAX)
        return false;
    placement->dim = (int32_t)dim;
    return true;
}

static bool read_reduce(struct text *text, struct placement *placement)
{
    while (placement->reduce < REDUCE_COUNT && !text_skip(text, reduce_names[placement->reduce]))
        placement->reduce++;
    return placement->reduce < REDUCE_COUNT;
}

/* Reads up to the last character, which the caller checks. */
static bool read_norm(struct text *text, struct placement *placement)
{
    char digits[32] = {0}, *end;
    if (text->length < 2 || text->length > sizeof digits)
        return false;
    memcpy(digits, text->at, text->length - 1);
    placement->norm = strtod(digits, &end);
    text->at += end - digits;
    text->length -= (size_t)(end - digits);
    return end != digits && !isnan(placement->norm);
}

static bool read_mask_shape(struct scope *scope, struct text *text, struct placement *placement)
{
    int64_t *shape = NULL;
    if (!text_skip(text, ",["))
        return false;
    while (!text_skip(text, "],")) {
        int count = placement->mask_ndim++;
        shape = scope_grow(scope, shape, count, sizeof *shape);
        if (count == MAX_DIMS || (count && !text_skip(text, ",")) ||
            !read_integer(text, &shape[count]) || shape[count] < 0)
            return false;
    }
    placement->mask_shape = shape;
    return true;
}

bool placement_parse(struct scope *scope, struct text text, struct placement *placement)
{
    bool read = false;
    *placement = replicate();
    if (text_is(text, "R"))
        return true;
    if (text_skip(&text, "S(")) {
        placement->kind = PLACE_SHARD;
        read = read_dim(&text, placement);
    } else if (text_skip(&text, "P(")) {
        placement->kind = PLACE_PARTIAL;
        read = read_reduce(&text, placement);
    } else if (text_skip(&text, "_S(")) {
        placement->kind = PLACE_STRIDED_SHARD;
        read = read_dim(&text, placement) && text_skip(&text, ",") &&
               read_integer(&text, &placement->split_factor) && placement->split_factor > 0;
    } else if (text_skip(&text, "_NormP(")) {
        placement->kind = PLACE_NORM_PARTIAL;
        read = read_norm(&text, placement);
    } else if (text_skip(&text, "MaskP(")) {
        placement->kind = PLACE_MASK_PARTIAL;
        read = read_reduce(&text, placement) && read_mask_shape(scope, &text, placement) &&
               read_dim(&text, placement);
    }
    return read && text_is(text, ")");
}

static char *write_integer(char *at, int64_t value)
{
    if (value < 0 || value > 9)
        return at + sprintf(at, "%" PRId64, value);
    *at = (char)('0' + value);
    return at + 1;
}

/* The fewest digits that read back the same, so 2.0 is written as 2. */
static char *write_norm(char *at, struct placement placement)
{
    double norm = placement.norm;
    if (norm == trunc(norm) && fabs(norm) < 1e16)
        return at + sprintf(at, "%.0f", norm);
    for (int digits = 1;; digits++) {
        int length = sprintf(at, "%.*g", digits, norm);
        if (digits == 17 || strtod(at, NULL) == norm)
            return at + length;
    }
}

static char *write_mask(char *at, struct placement placement)
{
    at = stpcpy(stpcpy(at, reduce_names[placement.reduce]), ",[");
    for (int d = 0; d < placement.mask_ndim; d++)
        at = write_integer(stpcpy(at, d ? "," : ""), placement.mask_shape[d]);
    return write_integer(stpcpy(at, "],"), placement.dim);
}

size_t placement_format(struct placement placement, char text[PLACEMENT_TEXT_BYTES])
{
    char *at;
    switch (placement.kind) {
    case PLACE_REPLICATE:
        return (size_t)(stpcpy(text, "R") - text);
    case PLACE_STRIDED_SHARD:
        at = write_integer(stpcpy(text, "_S("), placement.dim);
        at = write_integer(stpcpy(at, ","), placement.split_factor);
        break;
    case PLACE_PARTIAL:
        at = stpcpy(stpcpy(text, "P("), reduce_names[placement.reduce]);
        break;
    case PLACE_NORM_PARTIAL:
        at = write_norm(stpcpy(text, "_NormP("), placement);
        break;
    case PLACE_MASK_PARTIAL:
        at = write_mask(stpcpy(text, "MaskP("), placement);
        break;
    default:
        at = write_integer(stpcpy(text, "S("), placement.dim);
    }
    return (size_t)(stpcpy(at, ")") - text);
}
