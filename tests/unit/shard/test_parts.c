/* The expected values are those of PyTorch 2.14.1 on Python 3.13. */
#include "core/base/sparse_array.h"
#include "core/meta/local.h"
#include "core/meta/mesh_placements.h"
#include "core/shard/cost.h"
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
    struct placement found[MAX_SET_SIZE];
    ck_assert_int_eq(shards_in_set_order(few, 4, NULL, found), 3);
    ck_assert(equal_placements(found, (struct placement[]){shard(0), shard(1), b}, 3));

    struct placement many[] = {a, shard(2), b, replicate(), shard(0), c, shard(3)};
    struct placement expected[] = {shard(0), shard(2), shard(3), c, a, b};
    ck_assert_int_eq(shards_in_set_order(many, 7, NULL, found), 6);
    ck_assert(equal_placements(found, expected, 6));
}
END_TEST

static bool may_come_first(struct placement wanted, const struct placement *inserted, int count)
{
    struct hash_outcome outcome = {0};
    struct placement found[MAX_SET_SIZE];
    do
        shards_in_set_order(inserted, count, &outcome, found);
    while (!same_placement(found[0], wanted) && next_hash_outcome(&outcome));
    return same_placement(found[0], wanted);
}

START_TEST(a_partial_may_displace_only_later_shards)
{
    struct placement sum = partial(REDUCE_SUM);
    ck_assert(!may_come_first(shard(1), (struct placement[]){shard(1), shard(0), sum}, 3));
    ck_assert(may_come_first(shard(0), (struct placement[]){shard(1), sum, shard(0)}, 3));
    ck_assert(may_come_first(shard(1), (struct placement[]){shard(1), sum, shard(0)}, 3));
}
END_TEST

START_TEST(a_grown_set_has_the_orders_that_python_gives)
{
    struct placement a = strided_shard(1, 2), b = strided_shard(2, 2), c = strided_shard(2, 4);
    struct placement d = strided_shard(1, 3), s = shard(0), found[MAX_SET_SIZE];
    struct placement inserted[] = {partial(REDUCE_SUM), a, s, b, c, d};
    /* As CPython 3.13 iterates over them, under 400 random hashes of the partial. */
    struct placement orders[][5] = {{s, d, c, a, b}, {s, c, a, b, d}, {s, a, c, b, d}};
    unsigned seen = 0;
    struct hash_outcome outcome = {0};
    do {
        shards_in_set_order(inserted, 6, &outcome, found);
        int order = 0;
        while (order < 3 && !equal_placements(found, orders[order], 5))
            order++;
        seen |= 1U << order;
    } while (next_hash_outcome(&outcome));
    ck_assert_uint_eq(seen, 7);
}
END_TEST

static void fill_table(struct scope *scope, void *context)
{
    enum { USED = 3000 };
    struct budget budget = {scope, INT64_MAX};
    struct sparse_array table = {&budget, .key_count = *(uint64_t *)context};
    uint64_t apart = table.key_count / USED;
    for (uint32_t i = 0; i < USED; i++) {
        sparse_reserve(&table, 1);
        *sparse_at(&table, i * apart) += i + 1;
    }
    for (uint32_t i = 0; i < USED; i++)
        ck_assert_uint_eq(*sparse_at(&table, i * apart), i + 1);
}

START_TEST(a_table_keeps_its_values_whether_or_not_it_becomes_an_array)
{
    struct scope scope = {0};
    ck_assert(scope_try(&scope, fill_table, &(uint64_t){30000}));
    ck_assert(scope_try(&scope, fill_table, &(uint64_t){UINT64_MAX}));
    scope_destroy(&scope);
}
END_TEST

void add_part_tests(TCase *tests)
{
    tcase_add_test(tests, shards_may_be_uneven_or_empty);
    tcase_add_test(tests, local_strides_keep_the_memory_order);
    tcase_add_test(tests, numbers_round_as_in_python);
    tcase_add_test(tests, sets_iterate_as_in_python);
    tcase_add_test(tests, a_partial_may_displace_only_later_shards);
    tcase_add_test(tests, a_grown_set_has_the_orders_that_python_gives);
    tcase_add_test(tests, a_table_keeps_its_values_whether_or_not_it_becomes_an_array);
}
