foreach_dep = declare_dependency(
  link_with: static_library('foreach', 'foreach.c', dependencies: [shard_dep, meta_dep]),
  dependencies: [shard_dep, meta_dep],
)
