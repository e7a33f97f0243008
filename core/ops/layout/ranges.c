/* New tensors that count: ranges, spaced points, windows, identities and triangles' indices. */
#include "core/ops/layout/tensor_options.h"
#include "core/rule/steps.h"

#include <math.h>

/* Up to this, dividing integers as doubles and rounding up is exact. */
#define EXACT_LIMIT 0x1p51

struct range {
    double start, end, step;
    bool whole; /* all three are integers */
};

static double range_bound(struct rule *r, const char *name, double absent, bool *whole)
{
    const struct value *bound = named_arg(r, name);
    if (bound->kind == VALUE_NIL)
        return absent;
    decline_if(r, bound->kind == VALUE_COMPLEX, "%s is complex", name);
    double number = number_of(bound);
    kernel_require(r, isfinite(number), "%s is not finite", name);
    decline_if(r, fabs(number) > EXACT_LIMIT, "%s is very large", name);
    *whole &= bound->kind != VALUE_FLOAT;
    return number;
}

static int64_t range_length(struct rule *r, struct range range)
{
    require(r, range.step != 0, "step is zero");
    require(r, range.step > 0 ? range.end >= range.start : range.end <= range.start,
            "step leads away from end");
    double length = ceil((range.end - range.start) / range.step);
    require(r, length < 0x1p62, "the range has too many elements");
    return (int64_t)length;
}

/* The kernels fill an out of as many elements as it is, whatever its size. */
static void decline_other_shape(struct rule *r, int64_t length)
{
    const struct tensor *out = target_of(r, 0);
    decline_if(r, out && out->ndim != 1 && numel(out) == length, "out is not a vector");
}

static void arange(struct rule *r)
{
    chosen_device(r);
    struct range range = {.whole = true};
    range.start = range_bound(r, "start", 0, &range.whole);
    range.end = range_bound(r, "end", 0, &range.whole);
    range.step = range_bound(r, "step", 1, &range.whole);
    enum dtype dtype = chosen_dtype(r, range.whole ? DTYPE_INT64 : r->setting->default_dtype);
    decline_if(r, is_complex(dtype) && !up_to(r, TORCH_2_15), "no rule covers a complex range");
    require_kernel(r, dtype);
    int64_t length = range_length(r, range);
    decline_other_shape(r, length);
    output_chosen(r, INTS(length), dtype);
}

/* Whether the end point of a linspace or logspace is complex. */
static bool check_end_point(struct rule *r, int position)
{
    const struct tensor *tensor = optional_tensor_arg(r, position);
    if (!tensor)
        return arg(r, position)->kind == VALUE_COMPLEX;
    require(r, tensor->ndim == 0, "%s must have no dimensions", name_of(r, tensor));
    decline_if(r, off_cpu(r) && !is_sharded(r),
               "no rule covers an end point in a tensor on this device");
    return is_complex(tensor->dtype);
}

static void spaced(struct rule *r)
{
    chosen_device(r);
    bool complex_start = check_end_point(r, 0), complex_end = check_end_point(r, 1);
    bool complex = complex_start || complex_end;
    int64_t steps = int_arg(r, 2);
    require(r, steps >= 0, "steps is negative");
    decline_other_shape(r, steps);
    enum dtype usual = r->setting->default_dtype;
    decline_if(r, complex && !dtype_in(usual, FULL_FLOATS), "the default dtype has 16 bits");
    enum dtype dtype = output_chosen(r, INTS(steps), complex ? complex_dtype(usual) : usual)->dtype;
    decline_if(r, complex && !is_complex(dtype) && target_of(r, 0), "out is not complex");
    kernel_require(r, !complex || is_complex(dtype), "an end point is complex, but dtype is %s",
                   dtype_name(dtype));
    if (steps > 1)
        require_kernel(r, dtype);
    for (int i = 0; i < 2 && !fake_checks(r); i++)
        decline_if(r, is_number(arg(r, i)) && !number_fits(arg(r, i), dtype),
                   "an end point overflows the dtype %s", dtype_name(dtype));
    const struct value *base = named_arg(r, "base");
    if (steps == 1 && is_number(base) && !fake_checks(r)) {
        decline_if(r, !is_number(arg(r, 0)) && !is_inexact(dtype),
                   "whether the only point fits the dtype depends on the value of start");
        double start = is_number(arg(r, 0)) ? number_arg(r, 0) : 0;
        struct value only = {.kind = VALUE_FLOAT, .real = pow(number_of(base), start)};
        decline_if(r, !number_fits(&only, dtype), "the only point overflows the dtype");
    }
}

static void signal_window(struct rule *r)
{
    enum dtype dtype = output_chosen(r, INTS(int_arg(r, 0)), r->setting->default_dtype)->dtype;
    decline_if(r, !is_floating(dtype), "no rule covers a window of %s", dtype_name(dtype));
}

static void eye(struct rule *r)
{
    const struct value *m = named_arg(r, "m");
    int64_t rows = int_arg(r, 0), columns = m->kind == VALUE_NIL ? rows : m->integer;
    output_chosen(r, INTS(rows, columns), r->setting->default_dtype);
}

struct triangle_row {
    struct op_row op;
    bool is_lower;
};

/* How many cells of a quarter plane have row + column < side. */
static int64_t corner(int64_t side)
{
    return side > 0 ? side * (side + 1) / 2 : 0;
}

/* How many cells have column - row <= offset. */
static int64_t lower_cells(int64_t rows, int64_t columns, int64_t offset)
{
    int64_t side = rows + offset;
    return corner(side) - corner(side - rows) - corner(side - columns) +
           corner(side - rows - columns);
}

static void triangle_indices(struct rule *r)
{
    chosen_device(r);
    int64_t rows = int_arg(r, 0), columns = int_arg(r, 1), offset = int_arg(r, 2);
    require(r, rows >= 0 && columns >= 0, "row and col may not be negative");
    int64_t count = ROW(triangle_row, r)->is_lower ? lower_cells(rows, columns, offset)
                                                   : lower_cells(columns, rows, -offset);
    enum dtype dtype = output_chosen(r, INTS(2, count), DTYPE_INT64)->dtype;
    decline_if(r, !dtype_in(dtype, ONLY(INT32) | ONLY(INT64)), "no rule covers %s indices",
               dtype_name(dtype));
}

static const struct triangle_row rows[] = {
    {.op = {"arange", arange, OUT, REALS}},
    {.op = {"arange.start", arange, OUT, REALS}},
    {.op = {"arange.start_step", arange, OUT, REALS}},
    {.op = {"linspace", spaced, OUT, NUMBERS}},
    {.op = {"linspace.Tensor_Tensor", spaced, SHARDS | OUT, NUMBERS}},
    {.op = {"linspace.Tensor_Scalar", spaced, SHARDS | OUT, NUMBERS}},
    {.op = {"linspace.Scalar_Tensor", spaced, SHARDS | OUT, NUMBERS}},
    {.op = {"logspace", spaced, OUT, NUMBERS}},
    {.op = {"logspace.Tensor_Tensor", spaced, SHARDS | OUT, NUMBERS}},
    {.op = {"logspace.Tensor_Scalar", spaced, SHARDS | OUT, NUMBERS}},
    {.op = {"logspace.Scalar_Tensor", spaced, SHARDS | OUT, NUMBERS}},
    {.op = {"bartlett_window", signal_window, .flags = 0}},
    {.op = {"bartlett_window.periodic", signal_window, .flags = 0}},
    {.op = {"blackman_window", signal_window, .flags = 0}},
    {.op = {"blackman_window.periodic", signal_window, .flags = 0}},
    {.op = {"hamming_window", signal_window, .flags = 0}},
    {.op = {"hamming_window.periodic", signal_window, .flags = 0}},
    {.op = {"hamming_window.periodic_alpha", signal_window, .flags = 0}},
    {.op = {"hamming_window.periodic_alpha_beta", signal_window, .flags = 0}},
    {.op = {"hann_window", signal_window, .flags = 0}},
    {.op = {"hann_window.periodic", signal_window, .flags = 0}},
    {.op = {"kaiser_window", signal_window, .flags = 0}},
    {.op = {"kaiser_window.periodic", signal_window, .flags = 0}},
    {.op = {"kaiser_window.beta", signal_window, .flags = 0}},
    {.op = {"eye", eye, .flags = SHARDS | OUT | MAY_OVERLAP}},
    {.op = {"eye.m", eye, .flags = SHARDS | OUT | MAY_OVERLAP}},
    {{"tril_indices", triangle_indices, .flags = SMALL_INTS}, .is_lower = true},
    {.op = {"triu_indices", triangle_indices, .flags = SMALL_INTS}},
};

FAMILY(ranges, rows);
