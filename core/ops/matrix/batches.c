/* Mirrors linalg_batch_dim_strategy. */
#include "core/ops/matrix/batches.h"

static struct matrices as_matrices(struct rule *r, const struct tensor *tensor)
{
    require(r, tensor->ndim >= 2, "%s must have at least 2 dimensions, but its size is %s",
            name_of(r, tensor), ints_text(r, sizes_of(tensor)));
    int64_t rows = tensor->size[tensor->ndim - 2], columns = tensor->size[tensor->ndim - 1];
    return (struct matrices){
        .tensor = tensor,
        .batch = {tensor->ndim - 2, tensor->size},
        .rows = rows,
        .columns = columns,
        .diagonal = rows < columns ? rows : columns,
        .dtype = tensor->dtype,
    };
}

struct matrices matrices_arg(struct rule *r, int position)
{
    struct matrices a = as_matrices(r, tensor_arg(r, position));
    require_kernel_unless_empty(r, a.dtype);
    return a;
}

struct matrices squares_arg(struct rule *r, int position)
{
    struct matrices a = matrices_arg(r, position);
    require(r, a.rows == a.columns, "%s must hold square matrices, but its size is %s",
            name_of(r, a.tensor), ints_text(r, sizes_of(a.tensor)));
    return a;
}

bool is_vectors_of(const struct tensor *tensor, struct ints batch, int64_t length)
{
    return tensor->ndim == batch.count + 1 && tensor->size[batch.count] == length &&
           ints_equal((struct ints){batch.count, tensor->size}, batch);
}

struct tensor *row_major(struct rule *r, struct ints batch, int64_t rows, int64_t columns,
                         enum dtype dtype)
{
    return output(r, joined_sizes(r, batch, INTS(rows, columns)), dtype);
}

struct tensor *column_major(struct rule *r, struct ints batch, int64_t rows, int64_t columns,
                            enum dtype dtype)
{
    struct tensor *out = row_major(r, batch, rows, columns, dtype);
    set_column_major(out);
    return out;
}

struct tensor *vectors(struct rule *r, struct ints batch, int64_t length, enum dtype dtype)
{
    return output(r, joined_sizes(r, batch, INTS(length)), dtype);
}

struct tensor *working_copy(struct rule *r, struct matrices a)
{
    return column_major(r, a.batch, a.rows, a.columns, a.dtype);
}

void output_pivots(struct rule *r, struct matrices a)
{
    vectors(r, a.batch, a.diagonal, DTYPE_INT32);
}

void output_info(struct rule *r, struct matrices a)
{
    output(r, a.batch, DTYPE_INT32);
}

void output_unwanted(struct rule *r, enum dtype dtype)
{
    output(r, INTS(0), dtype);
}

/* Kernels that are not structured cast to an out= argument and resize it, each in its own way. They
 * agree where all arguments fit as they are, or all are empty. */
static void admit_unstructured_targets(struct rule *r)
{
    decline_cast_targets(r);
    bool all_fit = true, all_empty = true;
    const struct tensor *target;
    for (int i = 0; i < r->output_count && (target = target_of(r, i)); i++) {
        all_fit = all_fit && same_size(target, r->outputs[i]);
        all_empty = all_empty && !numel(target);
    }
    decline_if(r, !all_fit && !all_empty, "an out= argument that is not empty would be resized");
}

void finish_batched(struct rule *r, struct ints batch)
{
    offer_splits(r, all_dims(batch.count));
    decline_overlapping_targets(r);
    if (!schema_has(r, SCHEMA_STRUCTURED))
        admit_unstructured_targets(r);
}

void decline_without_cpu(struct rule *r)
{
    decline_if(r, r->device.type != DEVICE_CPU, "FakeTensor would run the device's own kernel");
}
