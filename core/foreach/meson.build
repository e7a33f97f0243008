foreach_dep = declare_dependency(
  link_with: static_library(
    'foreach',
    ['elements.c', 'foreach.c', 'lists.c', 'memo.c', 'optimizers.c'],
    dependencies: [
      shard_dep,
      meta_dep,
      xxhash_dep.partial_dependency(includes: true, compile_args: true),
    ],
  ),
  dependencies: [shard_dep, meta_dep],
)
