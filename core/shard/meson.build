shard_dep = declare_dependency(
  link_with: static_library(
    'shard',
    'choose.c',
    'cost.c',
    'map.c',
    'options.c',
    'plan.c',
    'pricing.c',
    'queue.c',
    'route.c',
    'search.c',
    'set_order.c',
    'shortest.c',
    'walk.c',
    dependencies: [meta_dep, xxhash_dep.partial_dependency(includes: true, compile_args: true)],
  ),
  dependencies: meta_dep,
)
