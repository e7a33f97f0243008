#include "core/graph/work.h"

struct kernel {
    const struct arguments *arguments;
    const struct tensor *factors; /* the inputs from the first that is multiplied */
    const struct tensor *output;
};

static double elements(const struct tensor *tensor)
{
    return (double)numel(tensor);
}

static double extent(const struct tensor *tensor, int dim)
{
    dim += dim < 0 ? tensor->ndim : 0;
    return dim >= 0 && dim < tensor->ndim && tensor->size[dim] ? (double)tensor->size[dim] : 1;
}

static bool is_set(const struct arguments *arguments, const char *name)
{
    const struct schema *schema = arguments->op->schema;
    for (int i = 0; i < schema->parameter_count; i++) {
        const struct value *value = given_argument(arguments, i);
        if (value && is_number(value) && !strcmp(schema->parameters[i].name, name))
            return !number_is(value, 0);
    }
    return false;
}

static double product_flops(struct kernel k)
{
    return 2 * elements(&k.factors[0]) * extent(&k.factors[1], -1);
}

static double attention_flops(struct kernel k)
{
    const struct tensor *query = &k.factors[0], *value = &k.factors[2];
    double scores = elements(query) / extent(query, -1) * extent(value, -2);
    double share = is_set(k.arguments, "is_causal") ? 0.5 : 1;
    return 2 * scores * (extent(query, -1) + extent(value, -1)) * share;
}

/* It has five products for the forward pass's two. */
static double attention_backward_flops(struct kernel k)
{
    return 2.5 * attention_flops(k);
}

static double flops_of_filters(struct kernel k, const struct tensor *result)
{
    const struct tensor *weight = &k.factors[1];
    const struct tensor *images = is_set(k.arguments, "transposed") ? &k.factors[0] : result;
    return 2 * elements(images) * elements(weight) / extent(weight, 0);
}

static double convolution_flops(struct kernel k)
{
    return k.output ? flops_of_filters(k, k.output) : 0;
}

static double convolution_backward_flops(struct kernel k)
{
    return 2 * flops_of_filters(k, &k.factors[-1]);
}

/* The first row whose text starts an op's name holds for it. */
static const struct kernel_row {
    const char *start;
    enum { READS_ALL, READS_WHAT_IT_WRITES, ONLY_WRITES, ONLY_ALLOCATES } access;
    enum arithmetic arithmetic;
    int first_factor, factor_count;
    double (*flops)(struct kernel);
} rows[] = {
    {"mm.", READS_ALL, LINEAR_LAYER, 0, 2, product_flops},
    {"addmm.", READS_ALL, LINEAR_LAYER, 1, 2, product_flops},
    {"bmm.", READS_ALL, OTHER_PRODUCTS, 0, 2, product_flops},
    {"baddbmm.", READS_ALL, OTHER_PRODUCTS, 1, 2, product_flops},
    {"_scaled_mm.", READS_ALL, OTHER_PRODUCTS, 0, 2, product_flops},
    {"_grouped_mm.", READS_ALL, OTHER_PRODUCTS, 0, 2, product_flops},
    {"convolution.", READS_ALL, OTHER_PRODUCTS, 0, 2, convolution_flops},
    {"convolution_backward.", READS_ALL, OTHER_PRODUCTS, 1, 2, convolution_backward_flops},
    {"_scaled_dot_product_flash_attention_backward", READS_ALL, ATTENTION, 1, 3,
     attention_backward_flops},
    {"_scaled_dot_product_flash_attention_for_cpu_backward", READS_ALL, ATTENTION, 1, 3,
     attention_backward_flops},
    {"_scaled_dot_product_efficient_attention_backward", READS_ALL, ATTENTION, 1, 3,
     attention_backward_flops},
    {"_scaled_dot_product_cudnn_attention_backward", READS_ALL, ATTENTION, 1, 3,
     attention_backward_flops},
    {"_scaled_dot_product_", READS_ALL, ATTENTION, 0, 3, attention_flops},
    {"embedding.", .access = READS_WHAT_IT_WRITES},
    {"gather.", .access = READS_WHAT_IT_WRITES},
    {"index.", .access = READS_WHAT_IT_WRITES},
    {"index_select.", .access = READS_WHAT_IT_WRITES},
    {"nll_loss_forward.", .access = READS_WHAT_IT_WRITES},
    {"nll_loss_backward.", .access = ONLY_WRITES},
    {"zeros_like.", .access = ONLY_WRITES},
    {"ones_like.", .access = ONLY_WRITES},
    {"full_like.", .access = ONLY_WRITES},
    {"empty", .access = ONLY_ALLOCATES},
    {"new_empty", .access = ONLY_ALLOCATES},
    {"new_", .access = ONLY_WRITES},
};

static struct kernel_row row_for(const struct op *op)
{
    for (size_t i = 0; op && i < sizeof rows / sizeof *rows; i++)
        if (!strncmp(op->schema->name + strlen("aten."), rows[i].start, strlen(rows[i].start)))
            return rows[i];
    return (struct kernel_row){.access = READS_ALL};
}

/* What is broadcast is read once. */
static double distinct_bytes(const struct tensor *tensor)
{
    double bytes = dtype_bytes(tensor->dtype);
    for (int d = 0; d < tensor->ndim; d++)
        bytes *= tensor->stride[d] ? (double)tensor->size[d] : 1;
    return bytes;
}

struct work work_of(const struct arguments *arguments, const struct tensor *inputs,
                    int output_count, const struct tensor *const *outputs)
{
    struct kernel_row row = row_for(arguments->op);
    struct work work = {0};
    for (int i = 0; i < output_count && row.access != ONLY_ALLOCATES; i++)
        work.bytes += outputs[i] ? distinct_bytes(outputs[i]) : 0;
    if (row.access == READS_WHAT_IT_WRITES)
        work.bytes *= 2;
    for (int i = 0; i < arguments->count && row.access == READS_ALL; i++)
        work.bytes += distinct_bytes(&inputs[i]);

    if (row.flops && arguments->count >= row.first_factor + row.factor_count) {
        struct kernel kernel = {arguments, inputs + row.first_factor,
                                output_count ? *outputs : NULL};
        work.arithmetic = row.arithmetic;
        work.is_half = dtype_bytes(kernel.factors->dtype) <= 2;
        work.flops = row.flops(kernel);
    }
    return work;
}
