/* Random tensors, new or filled in place. Mirrors _random_inplace_single_dim_strategy. */
#include "core/ops/layout/tensor_options.h"
#include "core/ops/pointwise/pointwise.h"

#include <math.h>

enum distribution {
    UNIFORM,
    NORMAL,
    LOG_NORMAL,
    CAUCHY,
    EXPONENTIAL,
    GEOMETRIC,
    BERNOULLI,
    INTEGRAL
};

struct random_row {
    struct op_row op;
    enum distribution draws;
};

static double parameter(const struct rule *r, const char *name, double absent)
{
    const struct value *value = named_arg(r, name);
    return is_number(value) ? number_of(value) : absent;
}

static void check_uniform(struct rule *r, enum dtype dtype)
{
    double from = parameter(r, "from", 0), to = parameter(r, "to", 1);
    kernel_require(r, from <= to, "from is greater than to");
    const double extents[] = {from, to, to - from};
    for (int i = 0; i < 3; i++) {
        struct value extent = {.kind = VALUE_FLOAT, .real = extents[i]};
        kernel_require(r, isfinite(extent.real) && number_fits(&extent, dtype),
                       "the range from %g to %g is too wide for %s", from, to, dtype_name(dtype));
    }
}

static void check_integral(struct rule *r, enum dtype dtype)
{
    bool named_low = named_arg(r, "high")->kind != VALUE_NIL;
    const struct value *low = named_arg(r, named_low ? "low" : "from");
    const struct value *high = named_arg(r, named_low ? "high" : "to");
    int64_t first = low->integer, last = first;
    if (high->kind != VALUE_NIL) {
        kernel_require(r, first < high->integer, "the range of integers is empty");
        last = high->integer - 1;
    }
    /* A float's bounds are first moved to the nearest integers that it can hold. */
    int64_t most = dtype == DTYPE_BOOL ? 1 : dtype_in(dtype, HALF_FLOATS) ? 256 : 1 << 24;
    struct value ends[] = {{VALUE_INT, .integer = first}, {VALUE_INT, .integer = last}};
    bool fits = is_integer(dtype) ? number_fits(&ends[0], dtype) && number_fits(&ends[1], dtype)
                                  : first >= -most && last <= most;
    decline_if(r, !fits || (first < 0 && !dtype_in(dtype, SIGNED_INTS | FLOATS)),
               "the range of integers may not fit %s", dtype_name(dtype));
}

static void check_parameters(struct rule *r, enum dtype dtype)
{
    double std = parameter(r, "std", 1), p = parameter(r, "p", 0.5);
    switch (ROW(random_row, r)->draws) {
    case UNIFORM:
        check_uniform(r, dtype);
        break;
    case NORMAL:
        kernel_require(r, std >= 0, "std is negative");
        break;
    case LOG_NORMAL:
        kernel_require(r, std > 0, "std must be positive");
        break;
    case CAUCHY:
        kernel_require(r, parameter(r, "sigma", 1) > 0, "sigma must be positive");
        break;
    case EXPONENTIAL:
        kernel_require(r, parameter(r, "lambd", 1) > 0, "lambd must be positive");
        break;
    case GEOMETRIC:
        kernel_require(r, p > 0 && p < 1, "p must lie strictly between 0 and 1");
        break;
    case BERNOULLI:
        kernel_require(r, p >= 0 && p <= 1, "p must lie between 0 and 1");
        break;
    case INTEGRAL:
        check_integral(r, dtype);
        break;
    }
}

static void check_sampling(struct rule *r, const struct tensor *out)
{
    /* Some kernels return before they look at an empty tensor's dtype, or at their parameters. */
    decline_if(r, numel(out) == 0 && !dtype_in(out->dtype, r->row->dtypes & ORDERED),
               "no rule covers an empty %s sample", dtype_name(out->dtype));
    require_kernel(r, out->dtype);
    check_parameters(r, out->dtype);
}

static void sample_sized(struct rule *r)
{
    enum dtype usual =
        ROW(random_row, r)->draws == INTEGRAL ? DTYPE_INT64 : r->setting->default_dtype;
    check_sampling(r, output_chosen(r, named_arg(r, "size")->ints, usual));
}

static void sample_like(struct rule *r)
{
    check_sampling(r, output_chosen_like(r, tensor_arg(r, 0)));
    offer_for_like(r);
}

/* The functional forms fill a clone. */
static void sample_into(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    layout_varies_if(r, !is_contiguous(self));
    check_sampling(r, output_like(r, self, self->dtype));
    offer_splits(r, all_dims(self->ndim));
}

static void bernoulli(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    check_sampling(r, output(r, sizes_of(self), self->dtype));
    /* Where self holds the probabilities, out may have any dtype. */
    decline_if(r, target_of(r, 0) && target_of(r, 0)->dtype != self->dtype,
               "out has another dtype than self");
    offer_splits(r, all_dims(self->ndim));
}

static void bernoulli_by_tensor(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *p = tensor_arg(r, 1);
    sample_into(r);
    decline_if(r, !is_floating(p->dtype), "p is %s", dtype_name(p->dtype));
    decline_if(r, !expands_to(sizes_of(p), sizes_of(self)), "p does not broadcast to self");
}

/* The mean, the standard deviation or both are tensors. */
static void normal(struct rule *r)
{
    const struct tensor *mean = optional_tensor_arg(r, 0), *std = optional_tensor_arg(r, 1);
    const struct tensor *model = mean ? mean : tensor_arg(r, 1);
    decline_if(r, std && (!is_floating(std->dtype) || std->dtype != model->dtype), "std is %s",
               dtype_name(std->dtype));
    decline_if(r, fake_checks(r) && is_complex(model->dtype), "FakeTensor may fail on this mean");
    struct ints size = broadcast_sizes(r, sizes_of(model), std ? sizes_of(std) : NO_INTS);
    check_sampling(r, output(r, size, model->dtype));
}

static void poisson(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    require_kernel(r, self->dtype);
    layout_varies_unless_plain(r);
    output(r, sizes_of(self), self->dtype);
}

static void randperm(struct rule *r)
{
    enum dtype dtype = output_chosen(r, INTS(int_arg(r, 0)), DTYPE_INT64)->dtype;
    int64_t most = dtype == DTYPE_INT64 ? INT64_MAX : dtype == DTYPE_INT32 ? INT32_MAX : INT8_MAX;
    decline_if(r, int_arg(r, 0) > most, "n may not fit %s", dtype_name(dtype));
    require_kernel(r, dtype);
}

#define FILL (SHARDS | INPLACE | OUT)
#define INEXACT (FLOATS | COMPLEXES)
#define COUNTABLE (REALS | BOOLS)

static const struct random_row rows[] = {
    {{"rand", sample_sized, OUT, INEXACT}, .draws = UNIFORM},
    {{"rand.generator", sample_sized, OUT, INEXACT}, .draws = UNIFORM},
    {{"rand_like", sample_like, SHARDS, INEXACT}, .draws = UNIFORM},
    {{"rand_like.generator", sample_like, 0, INEXACT}, .draws = UNIFORM},
    {{"uniform", sample_into, FILL, INEXACT}, .draws = UNIFORM},
    {{"randn", sample_sized, OUT, INEXACT}, .draws = NORMAL},
    {{"randn.generator", sample_sized, OUT, INEXACT}, .draws = NORMAL},
    {{"randn_like", sample_like, SHARDS, INEXACT}, .draws = NORMAL},
    {{"randn_like.generator", sample_like, 0, INEXACT}, .draws = NORMAL},
    {{"normal_", sample_into, SHARDS, INEXACT}, .draws = NORMAL},
    {{"normal.out", sample_into, SHARDS, INEXACT}, .draws = NORMAL},
    {{"normal_functional", sample_into, SHARDS, INEXACT}, .draws = NORMAL},
    {{"normal.float_float", sample_sized, OUT, INEXACT}, .draws = NORMAL},
    {{"normal.Tensor_float", normal, 0, INEXACT}, .draws = NORMAL},
    {{"normal.float_Tensor", normal, 0, INEXACT}, .draws = NORMAL},
    {{"normal.Tensor_Tensor", normal, 0, INEXACT}, .draws = NORMAL},
    {{"log_normal", sample_into, FILL, FLOATS}, .draws = LOG_NORMAL},
    {{"cauchy", sample_into, FILL, FLOATS}, .draws = CAUCHY},
    {{"exponential", sample_into, FILL, FLOATS}, .draws = EXPONENTIAL},
    {{"geometric", sample_into, FILL, REALS}, .draws = GEOMETRIC},
    {{"bernoulli", bernoulli, SHARDS | OUT, FLOATS}, .draws = BERNOULLI},
    {{"bernoulli.p", bernoulli, FILL, COUNTABLE}, .draws = BERNOULLI},
    {{"bernoulli.Tensor", bernoulli_by_tensor, INPLACE, COUNTABLE}, .draws = BERNOULLI},
    {{"randint", sample_sized, OUT, COUNTABLE}, .draws = INTEGRAL},
    {{"randint.low", sample_sized, OUT, COUNTABLE}, .draws = INTEGRAL},
    {{"randint.generator", sample_sized, OUT, COUNTABLE}, .draws = INTEGRAL},
    {{"randint.low_generator", sample_sized, OUT, COUNTABLE}, .draws = INTEGRAL},
    {{"randint_like", sample_like, SHARDS, COUNTABLE}, .draws = INTEGRAL},
    {{"randint_like.low_dtype", sample_like, SHARDS | OUT, COUNTABLE}, .draws = INTEGRAL},
    {{"random", sample_into, FILL, COUNTABLE}, .draws = INTEGRAL},
    {{"random.from", sample_into, FILL, COUNTABLE}, .draws = INTEGRAL},
    {{"random.to", sample_into, FILL, COUNTABLE}, .draws = INTEGRAL},
    {.op = {"poisson", poisson, 0, FLOATS}},
    {.op = {"randperm", randperm, OUT | MAY_OVERLAP, REALS}},
    {.op = {"randperm.generator", randperm, OUT | MAY_OVERLAP, REALS}},
};

FAMILY(random, rows);
