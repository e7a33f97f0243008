/* What the ops on images share. An image has channels and then `rank` spatial dimensions, from one
 * to three, and may have a batch dimension before them. The rows say SMALL_INTS. */
#pragma once

#include "core/rule/steps.h"

enum { MAX_RANK = 3 };

/* Who gives a channels-last result for a channels-last input. */
enum format_keeper { NO_KERNEL, CPU_KERNEL, EVERY_KERNEL };

struct image_row {
    struct op_row op;
    int rank;
    enum format_keeper keeps;
    bool reflects; /* padding: else it repeats the edge */
    bool averages; /* pooling: else it takes maxima, and returns their indices too */
    bool copies;   /* upsampling: else it interpolates, which rounds bytes */
};

static inline int rank_of(const struct rule *r)
{
    return ROW(image_row, r)->rank;
}

static inline struct ints spatial_sizes(const struct tensor *image, int rank)
{
    return (struct ints){rank, image->size + image->ndim - rank};
}

/* Checks */

/* Whether a dimension other than the batch is empty. */
bool has_empty_images(const struct tensor *tensor, int rank);

/* Checks the number of dimensions, and that only the batch is empty. */
void require_images(struct rule *r, const struct tensor *input, int rank);

/* Kernels look at dtypes only when there is work to do, and not all at the same point: with an
 * empty tensor, what these would refuse is declined. */
void require_image_dtype(struct rule *r, const struct tensor *input);
void require_dtype(struct rule *r, const struct tensor *tensor, enum dtype dtype);

void require_size(struct rule *r, const struct tensor *tensor, struct ints size);

/* The same for a kernel that checks only part of the size: another one is declined. */
void expect_size(struct rule *r, const struct tensor *tensor, struct ints size);

/* The argument of this name, which must have `count` values, each at least `least`. */
struct ints exact_ints(struct rule *r, const char *name, int count, int64_t least);

/* The same, where one value may stand for all. */
struct ints repeated_ints(struct rule *r, const char *name, int count, int64_t least);

/* Sliding windows */

struct window {
    struct ints kernel, stride, padding, dilation;
    bool ceil_mode;
};

/* How many elements the window reaches over along a spatial dimension. */
static inline int64_t window_span(const struct window *window, int dim)
{
    return window->dilation.at[dim] * (window->kernel.at[dim] - 1) + 1;
}

/* How many places the window has along each dimension. Refuses the call if it has none. */
struct ints window_positions(struct rule *r, const struct window *window, struct ints spatial);

/* Results */

/* The image's sizes with other spatial ones. */
struct ints resized(struct rule *r, const struct tensor *image, struct ints spatial);

/* The input's memory format if the row keeps it, else contiguous. */
enum memory_format kept_format(struct rule *r, const struct tensor *input);

/* Whether a dense tensor of this size is both contiguous and channels-last. Its strides for sizes
 * of 1 then depend on every step that made it. */
bool fits_both_formats(struct rule *r, struct ints size);

/* Declines an out= argument of this size with other strides: kernels keep, replace, refuse or
 * overrun those, each in its own way. */
struct tensor *output_in(struct rule *r, struct ints size, enum dtype dtype,
                         enum memory_format format);

/* The gradient of an input, in its kept_format(). */
struct tensor *output_gradient(struct rule *r, const struct tensor *input);

/* Sharding */

/* Offers to split every tensor by batch, and by channel. */
void offer_images(struct rule *r, const struct tensor *image);

/* Kernels take an empty batch, but not an image without channels. */
void needs_channels(struct rule *r, const struct tensor *image);
