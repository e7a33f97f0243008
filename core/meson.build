core_sources = files(
  'explain/arguments.c',
  'explain/explain.c',
  'explain/fusion.c',
  'explain/rejected.c',
  'explain/traffic.c',
  'graph/graph.c',
  'graph/memory.c',
  'graph/objects.c',
  'graph/symbols.c',
  'propagate.c',
)
core_sources += custom_target(
  'rules-digest',
  output: 'rules_digest.c',
  depfile: 'rules_digest.d',
  command: [
    find_program('python3'), files('digest_rules.py'),
    meson.project_source_root(), '@OUTPUT@', '@DEPFILE@',
  ],
)
core_dep = declare_dependency(
  link_with: static_library('core', core_sources, dependencies: [foreach_dep, shard_dep, meta_dep]),
  dependencies: [foreach_dep, shard_dep, meta_dep],
)
