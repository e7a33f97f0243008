#include "client/cli/explain/composite.h"

#include "client/cli/describe.h"

#include <string.h>

/* Every step takes NULL for a tensor whose step has failed, and then fails too. */
#define STEP(s, op, ...) step(s, "aten." op, json_pack(__VA_ARGS__), NULL)

static json_t *step(struct stepper *s, const char *op, json_t *new_args, json_t *new_kwargs)
{
    json_auto_t *args = new_args, *kwargs = new_kwargs;
    return args ? s->run(s, op, args, kwargs) : NULL;
}

static json_t *argument(const json_t *request, size_t position, const char *name)
{
    json_t *value = json_array_get(json_object_get(request, "args"), position);
    value = value ? value : json_object_get(json_object_get(request, "kwargs"), name);
    return json_is_null(value) ? NULL : value;
}

static int ndim_of(const json_t *tensor)
{
    return (int)json_array_size(json_object_get(tensor, "size"));
}

/* A dimension that the tensor lacks has size 1. */
static json_int_t size_from_end(const json_t *tensor, int back)
{
    const json_t *size = json_object_get(tensor, "size");
    return back > ndim_of(tensor)
               ? 1
               : json_integer_value(json_array_get(size, ndim_of(tensor) - back));
}

/* The sizes that two tensors broadcast to, but for the last `skipped`. */
static json_t *leading_sizes(const json_t *a, const json_t *b, int skipped)
{
    json_t *sizes = json_array();
    for (int back = ndim_of(a) > ndim_of(b) ? ndim_of(a) : ndim_of(b); back > skipped; back--)
        json_array_append_new(
            sizes, json_integer(size_from_end(size_from_end(a, back) == 1 ? b : a, back)));
    return sizes;
}

static json_t *with_size(json_t *sizes, json_int_t size)
{
    json_array_append_new(sizes, json_integer(size));
    return sizes;
}

/* Whether the first `count` dimensions step through memory as one. */
static bool can_merge(const json_t *tensor, int count)
{
    const json_t *stride = json_object_get(tensor, "stride");
    double next = -1;
    for (int d = count - 1; stride && d >= 0; d--) {
        double size = (double)size_from_end(tensor, ndim_of(tensor) - d),
               own = json_number_value(json_array_get(stride, d));
        if (size != 1 && next >= 0 && own != next)
            return false;
        next = size == 1 ? next : size * own;
    }
    return true;
}

/* A reshape that leaves one dimension before the last `kept`. */
static json_t *merge_leading(struct stepper *s, json_t *tensor, int kept)
{
    json_t *sizes = json_pack("[i]", -1);
    for (int back = kept; back > 0; back--)
        with_size(sizes, size_from_end(tensor, back));
    if (can_merge(tensor, ndim_of(tensor) - kept))
        return STEP(s, "view.default", "[Oo]", tensor, sizes);
    tensor = step(s, "aten.clone.default", json_pack("[O]", tensor),
                  json_pack("{ss}", "memory_format", "contiguous_format"));
    return STEP(s, "_unsafe_view.default", "[Oo]", tensor, sizes);
}

static json_t *as_batch(struct stepper *s, json_t *matrices, const json_t *other)
{
    json_t *sizes =
        with_size(with_size(leading_sizes(matrices, other, 2), size_from_end(matrices, 2)),
                  size_from_end(matrices, 1));
    return merge_leading(s, STEP(s, "expand.default", "[Oo]", matrices, sizes), 2);
}

static json_t *matmul(struct stepper *s, json_t *a, json_t *b)
{
    if (ndim_of(a) <= 1 && ndim_of(b) <= 1)
        return STEP(s, "dot.default", "[OO]", a, b);
    if (ndim_of(a) == 1) {
        json_t *row = matmul(s, STEP(s, "unsqueeze.default", "[Oi]", a, 0), b);
        return STEP(s, "squeeze.dim", "[Oi]", row, -2);
    }
    if (ndim_of(a) <= 2 && ndim_of(b) <= 2)
        return ndim_of(b) == 1 ? STEP(s, "mv.default", "[OO]", a, b)
                               : STEP(s, "mm.default", "[OO]", a, b);

    json_t *product, *sizes;
    if (ndim_of(b) <= 2) {
        product = matmul(s, merge_leading(s, a, 1), b);
        sizes = leading_sizes(a, a, 1);
    } else {
        json_t *first = as_batch(s, a, b), *second = as_batch(s, b, a);
        product = STEP(s, "bmm.default", "[OO]", first, second);
        sizes = with_size(leading_sizes(a, b, 2), size_from_end(a, 2));
    }
    return STEP(s, "_unsafe_view.default", "[Oo]", product,
                ndim_of(b) > 1 ? with_size(sizes, size_from_end(b, 1)) : sizes);
}

static void run_matmul(struct stepper *s, const json_t *request)
{
    matmul(s, argument(request, 0, "self"), argument(request, 1, "other"));
}

static void run_linear(struct stepper *s, const json_t *request)
{
    json_t *input = argument(request, 0, "input"), *bias = argument(request, 2, "bias");
    json_t *weight = STEP(s, "t.default", "[O]", argument(request, 1, "weight"));
    int ndim = ndim_of(input);
    if (bias && ndim == 2) {
        STEP(s, "addmm.default", "[OOO]", bias, input, weight);
    } else if (bias && ndim > 2 && ndim_of(bias) == 1 && can_merge(input, ndim)) {
        json_t *rows = STEP(s, "addmm.default", "[OOO]", bias, merge_leading(s, input, 1), weight);
        STEP(s, "view.default", "[Oo]", rows,
             with_size(leading_sizes(input, input, 1), size_from_end(weight, 1)));
    } else {
        STEP(s, "add.Tensor", "[OO]", matmul(s, input, weight), bias);
    }
}

static void run_softmax(struct stepper *s, const json_t *request)
{
    json_t *self = argument(request, 0, "self"), *dtype = argument(request, 2, "dtype");
    if (dtype && !json_equal(dtype, json_object_get(self, "dtype")))
        self = step(s, "aten._to_copy.default", json_pack("[O]", self),
                    json_pack("{sO}", "dtype", dtype));
    bool is_log = strstr(string_at(request, "op"), "log_");
    step(s, is_log ? "aten._log_softmax.default" : "aten._softmax.default",
         json_pack("[OOb]", self, argument(request, 1, "dim"), false), NULL);
}

static const struct composite {
    const char *op, *first, *second;
    void (*run)(struct stepper *, const json_t *request);
} composites[] = {
    {"aten.linear.default", "input", "weight", run_linear},
    {"aten.matmul.default", "self", "other", run_matmul},
    {"aten.softmax.int", "self", "dim", run_softmax},
    {"aten.log_softmax.int", "self", "dim", run_softmax},
};

static const struct composite *composite_of(const json_t *request)
{
    const char *op = json_string_value(json_object_get(request, "op"));
    for (const struct composite *c = composites;
         op && c < composites + sizeof composites / sizeof *c; c++)
        if (!strcmp(op, c->op) && argument(request, 0, c->first) && argument(request, 1, c->second))
            return c;
    return NULL;
}

bool is_composite(const json_t *request)
{
    return composite_of(request);
}

void run_composite(struct stepper *stepper, const json_t *request)
{
    composite_of(request)->run(stepper, request);
}
