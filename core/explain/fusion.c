#include "core/explain/fusion.h"

#include "core/meta/local.h"
#include "core/rule/rule.h"

#include <math.h>

enum condition {
    TAKES_INTEGERS = 1 << 0, /* and booleans */
    REAL_ONLY = 1 << 1,
    CASTS_SOURCE = 1 << 2,  /* each list may have a dtype of its own */
    TAKES_SCALARS = 1 << 3, /* tensor1 may be all 0-d */
    COMMUTES = 1 << 4,      /* or else tensor2 */
};

/* By the name's stem. Any other op takes floating-point and complex tensors. */
static const struct {
    const char *stem;
    unsigned conditions;
} kernels[] = {
    {"abs", TAKES_INTEGERS | REAL_ONLY},
    {"add", TAKES_INTEGERS},
    {"addcdiv", TAKES_SCALARS},
    {"addcmul", TAKES_SCALARS | COMMUTES},
    {"clamp_max", TAKES_INTEGERS},
    {"clamp_min", TAKES_INTEGERS},
    {"clone", TAKES_INTEGERS},
    {"copy", TAKES_INTEGERS | CASTS_SOURCE},
    {"max", TAKES_INTEGERS},
    {"maximum", TAKES_INTEGERS},
    {"minimum", TAKES_INTEGERS},
    {"mul", TAKES_INTEGERS},
    {"neg", TAKES_INTEGERS},
    {"norm", REAL_ONLY},
    {"powsum", REAL_ONLY},
    {"sub", TAKES_INTEGERS},
    {"zero", TAKES_INTEGERS},
};

struct inquiry {
    struct rule list; /* for the arguments and their names */
    const struct ints *local_sizes;
    struct text stem;
    const char *overload;
    unsigned conditions;
    struct values first; /* the first list of tensors */
};

#define BECAUSE(q, ...) scope_format((q)->list.scope, __VA_ARGS__)
#define NAME(q, tensor) name_of(&(q)->list, tensor)

static const char *device_of(struct inquiry *q, const struct tensor *tensor)
{
    return device_format(tensor->device, NEW(q->list.scope, char, DEVICE_TEXT_BYTES));
}

static struct ints size_of(const struct inquiry *q, const struct tensor *tensor)
{
    return q->local_sizes ? q->local_sizes[tensor->slot] : sizes_of(tensor);
}

static struct ints stride_of(const struct inquiry *q, const struct tensor *tensor, int64_t *room)
{
    if (!q->local_sizes)
        return strides_of(tensor);
    local_stride(strides_of(tensor), size_of(q, tensor).at, room);
    return (struct ints){tensor->ndim, room};
}

static const char *unlike(struct inquiry *q, const struct tensor *tensor,
                          const struct tensor *model)
{
    const struct tensor *first = q->first.at[0].tensor;
    if (!same_device(tensor->device, first->device))
        return BECAUSE(q, "%s is on %s, but %s is on %s", NAME(q, tensor), device_of(q, tensor),
                       NAME(q, first), device_of(q, first));
    if (tensor->dtype != model->dtype)
        return BECAUSE(q, "%s is %s, but %s is %s", NAME(q, tensor), dtype_name(tensor->dtype),
                       NAME(q, model), dtype_name(model->dtype));
    if (tensor->layout != LAYOUT_STRIDED)
        return BECAUSE(q, "%s is %s", NAME(q, tensor), layout_name(tensor->layout));
    if (!is_dense(tensor))
        return BECAUSE(q, "%s has gaps or overlaps in memory: its size is %s, and its strides %s",
                       NAME(q, tensor), ints_text(&q->list, sizes_of(tensor)),
                       ints_text(&q->list, strides_of(tensor)));
    return NULL;
}

static const char *differing(struct inquiry *q, const char *what, const struct tensor *a,
                             struct ints of_a, const struct tensor *b, struct ints of_b)
{
    return BECAUSE(q, "%s has %s%s %s, but %s has %s", NAME(q, a), q->local_sizes ? "local " : "",
                   what, ints_text(&q->list, of_a), NAME(q, b), ints_text(&q->list, of_b));
}

static const char *misaligned(struct inquiry *q, const struct tensor *a, const struct tensor *b)
{
    struct ints size = size_of(q, a);
    if (!ints_equal(size, size_of(q, b)))
        return differing(q, "size", a, size, b, size_of(q, b));
    int64_t room[2][MAX_DIMS];
    struct ints of_a = stride_of(q, a, room[0]), of_b = stride_of(q, b, room[1]);
    for (int d = 0; d < size.count; d++)
        if (size.at[d] != 1 && of_a.at[d] != of_b.at[d])
            return differing(q, "strides", a, of_a, b, of_b);
    return NULL;
}

static bool are_all_0d(struct values list)
{
    for (int i = 0; i < list.count; i++)
        if (list.at[i].tensor->ndim)
            return false;
    return true;
}

/* The position of a list of 0-d factors that the kernel takes like numbers, or -1. */
static int list_of_scalars(struct inquiry *q)
{
    int last = q->conditions & COMMUTES ? 2 : q->conditions & TAKES_SCALARS ? 1 : 0;
    for (int i = 1; i <= last && strncmp(q->overload, "Scalar", sizeof "Scalar") == 0; i++)
        if (are_all_0d(list_arg(&q->list, i)))
            return i;
    return -1;
}

static const char *check_list(struct inquiry *q, struct values list, bool broadcasts)
{
    const char *obstacle = NULL;
    for (int i = 0; i < list.count && i < q->first.count && !obstacle; i++) {
        const struct values *models = q->conditions & CASTS_SOURCE ? &list : &q->first;
        obstacle = unlike(q, list.at[i].tensor, models->at[0].tensor);
        if (!obstacle && !broadcasts && list.at != q->first.at)
            obstacle = misaligned(q, list.at[i].tensor, q->first.at[i].tensor);
    }
    return obstacle;
}

/* Booleans, integers, reals and complex numbers, in the order in which they promote. */
static enum value_kind kind_of(enum dtype dtype)
{
    if (is_inexact(dtype))
        return is_complex(dtype) ? VALUE_COMPLEX : VALUE_FLOAT;
    return dtype == DTYPE_BOOL ? VALUE_BOOL : VALUE_INT;
}

static const char *promotes(struct inquiry *q, const char *name, enum value_kind kind)
{
    const struct tensor *first = q->first.at[0].tensor;
    if (kind <= kind_of(first->dtype))
        return NULL;
    return BECAUSE(q, "%s is %s, which promotes the %s of %s", name,
                   kind == VALUE_INT     ? "an integer"
                   : kind == VALUE_FLOAT ? "a float"
                                         : "complex",
                   dtype_name(first->dtype), NAME(q, first));
}

static const char *check_numbers(struct inquiry *q, const char *name, struct value *value)
{
    struct values numbers = elements_of(value);
    for (int i = 0; i < numbers.count; i++)
        if (numbers.at[i].kind > kind_of(q->first.at[0].tensor->dtype))
            return promotes(q, value->kind == VALUE_LIST ? BECAUSE(q, "%s[%d]", name, i) : name,
                            numbers.at[i].kind);
    return NULL;
}

/* A 0-d tensor for the whole list. mul and div read one on the CPU as a number. */
static const char *check_operand(struct inquiry *q, const struct tensor *other)
{
    const struct tensor *first = q->first.at[0].tensor;
    if (other->device.type == DEVICE_CPU && !text_is(q->stem, "add"))
        return promotes(q, NAME(q, other), kind_of(other->dtype));
    if (other->dtype == first->dtype)
        return NULL;
    return BECAUSE(q, "%s is %s, but %s is %s", NAME(q, other), dtype_name(other->dtype),
                   NAME(q, first), dtype_name(first->dtype));
}

static const char *check_order(struct inquiry *q, double order)
{
    bool is_norm = text_is(q->stem, "norm");
    if (order == 1 || order == 2 || (is_norm && (order == 0 || order == INFINITY)))
        return NULL;
    return BECAUSE(q, "ord is %g, and the fused kernel has only %s", order,
                   is_norm ? "0, 1, 2 and inf" : "1 and 2");
}

static const char *check_argument(struct inquiry *q, int position, int scalars_at)
{
    const struct parameter *parameter = &q->list.call->op->schema->parameters[position];
    struct value *value = &q->list.call->args[position];
    if (parameter->flags & PARAMETER_OUT)
        return NULL;
    if (parameter->type == TYPE_TENSORS)
        return check_list(q, value->list, position == scalars_at);
    if (strcmp(parameter->name, "ord") == 0)
        return check_order(q, number_of(value));
    if ((parameter->type == TYPE_SCALAR || parameter->type == TYPE_SCALARS) && position > 0)
        return check_numbers(q, parameter->name, value);
    if (value->kind == VALUE_TENSOR && strcmp(parameter->name, "other") == 0)
        return check_operand(q, value->tensor);
    return NULL;
}

static const char *find_obstacle(struct inquiry *q)
{
    int scalars_at = list_of_scalars(q);
    for (int i = 0; i < q->list.call->op->schema->parameter_count; i++) {
        const char *obstacle = check_argument(q, i, scalars_at);
        if (obstacle)
            return obstacle;
    }
    const struct tensor *first = q->first.at[0].tensor;
    if (is_inexact(first->dtype) ? is_complex(first->dtype) && (q->conditions & REAL_ONLY)
                                 : !(q->conditions & TAKES_INTEGERS))
        return BECAUSE(q, "%s is %s, for which there is no fused kernel of this op", NAME(q, first),
                       dtype_name(first->dtype));
    return NULL;
}

static bool is_on(const struct tensor *tensor, const char *type)
{
    struct device device;
    return device_parse(TEXT(type), &device) && device.type == tensor->device.type;
}

struct fusion find_fusion(struct scope *scope, const struct call *call,
                          const struct ints *local_sizes)
{
    const struct op *op = call->op;
    struct inquiry q = {{.scope = scope, .call = call}, .local_sizes = local_sizes};
    const char *name = (op->base && op->schema->flags & SCHEMA_OUT ? op->base : op)->schema->name;
    q.stem = TEXT(name);
    if (!op->element || !text_skip(&q.stem, "aten._foreach_"))
        return (struct fusion){0};
    q.overload = strchr(q.stem.at, '.') + 1;
    q.stem.length = (size_t)(q.overload - q.stem.at) - 1 - (q.overload[-2] == '_');
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        if (text_is(q.stem, kernels[i].stem))
            q.conditions = kernels[i].conditions;
    bool starts_with_number = op->schema->parameters[0].type != TYPE_TENSORS;
    q.conditions |= starts_with_number ? TAKES_INTEGERS : 0;
    q.first = list_arg(&q.list, starts_with_number);

    /* Grouping products depends on the GPU and on libraries, and MTIA fuses only some ops. */
    if (!q.first.count || text_is(q.stem, "mm") || is_on(q.first.at[0].tensor, "mtia"))
        return (struct fusion){0};
    const struct tensor *first = q.first.at[0].tensor;
    const char *obstacle = find_obstacle(&q);
    if (is_on(first, "cuda") || is_on(first, "xpu"))
        return (struct fusion){true, obstacle};
    return (struct fusion){true,
                           BECAUSE(&q, "%s is on %s, for which PyTorch has no fused kernels%s%s",
                                   NAME(&q, first), device_of(&q, first),
                                   obstacle ? "; also, " : "", obstacle ? obstacle : "")};
}
