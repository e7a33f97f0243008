/* The expected values are those of PyTorch 2.14.1 on Python 3.13. */
#include "core/meta/local.h"
#include "core/shard/cost.h"
#include "core/shard/placements.h"
#include "core/shard/set_order.h"
#include "tests/unit/shard/cases.h"

#include <math.h>

static void assert_chunks(struct placement placement, int64_t size, struct ints expected)
{
    for (int rank = 0; rank < expected.count; rank++) {
        struct mesh mesh = {.ndim = 1, .shape = {expected.count}, .coordinate = {rank}};
        int64_t local;
        local_size(&mesh, &placement, INTS(size), &local);
        ck_assert_int_eq(local, expected.at[rank]);
    }
}

START_TEST(shards_may_be_uneven_or_empty)
{
    assert_chunks(shard(0), 5, INTS(2, 2, 1, 0));
    assert_chunks(shard(0), 0, INTS(0, 0));
    assert_chunks(shard(0), INT64_MAX, INTS(INT64_MAX / 2 + 1, INT64_MAX / 2));
    assert_chunks(strided_shard(0, 3), 22, INTS(6, 6, 6, 4));
    assert_chunks(strided_shard(0, 8), 3, INTS(3, 0, 0, 0));
    assert_chunks(strided_shard(0, 2), 0, INTS(0, 0, 0, 0));
}
END_TEST

START_TEST(local_strides_keep_the_memory_order)
{
    int64_t local[4];
    local_stride(INTS(1, 4, 4, 0), (int64_t[]){2, 3, 5, 7}, local);
    ck_assert(ints_equal((struct ints){4, local}, INTS(7, 70, 14, 1)));
}
END_TEST

START_TEST(numbers_round_as_in_python)
{
    ck_assert(piece_gib(((int64_t)1 << 62) + 513, 3) == 0x1.5555555555556p+30);
    struct cost_sum sum = {0};
    cost_sum_add(&sum, 1e16);
    cost_sum_add(&sum, 1);
    cost_sum_add(&sum, 1);
    ck_assert(cost_sum_total(sum) == 1e16 + 2);
    cost_sum_add(&sum, INFINITY);
    ck_assert(isinf(cost_sum_total(sum)));
}
END_TEST

START_TEST(sets_iterate_as_in_python)
{
    struct placement a = strided_shard(1, 4), b = strided_shard(0, 2), c = strided_shard(0, 3);
    struct placement few[] = {shard(1), b, replicate(), shard(0)};
    int count = 4;
    ck_assert(shards_in_set_order(few, &count));
    ck_assert_int_eq(count, 3);
    ck_assert(equal_placements(few, (struct placement[]){shard(0), shard(1), b}, count));

    struct placement many[] = {a, shard(2), b, replicate(), shard(0), c, shard(3)};
    struct placement expected[] = {shard(0), shard(2), shard(3), c, a, b};
    count = 7;
    ck_assert(shards_in_set_order(many, &count));
    ck_assert_int_eq(count, 6);
    ck_assert(equal_placements(many, expected, count));
}
END_TEST

START_TEST(a_partial_makes_later_shards_unsure)
{
    struct placement sum = partial(REDUCE_SUM), strided = strided_shard(0, 2);
    ck_assert(shards_in_set_order((struct placement[]){shard(0), strided, sum}, &(int){3}));
    ck_assert(!shards_in_set_order((struct placement[]){shard(0), sum, strided}, &(int){3}));
}
END_TEST

void add_part_tests(TCase *tests)
{
    tcase_add_test(tests, shards_may_be_uneven_or_empty);
    tcase_add_test(tests, local_strides_keep_the_memory_order);
    tcase_add_test(tests, numbers_round_as_in_python);
    tcase_add_test(tests, sets_iterate_as_in_python);
    tcase_add_test(tests, a_partial_makes_later_shards_unsure);
}
