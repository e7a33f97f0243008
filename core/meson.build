core_dep = declare_dependency(
  link_with: static_library('core', 'propagate.c', dependencies: [foreach_dep, shard_dep, meta_dep]),
  dependencies: [foreach_dep, shard_dep, meta_dep],
)
