shard_dep = declare_dependency(
  link_with: static_library('shard', 'choose.c', dependencies: meta_dep),
  dependencies: meta_dep,
)
