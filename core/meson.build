core_sources = files(
  'base/map.c',
  'base/queue.c',
  'base/scope.c',
  'base/sparse_array.c',
  'meta/dtype.c',
  'meta/local.c',
  'meta/placement.c',
  'meta/polynomial.c',
  'meta/release.c',
  'meta/schema.c',
  'meta/shape_env.c',
  'meta/size_codes.c',
  'meta/strides.c',
  'meta/tensor.c',
  'rule/apply.c',
  'rule/bind.c',
  'rule/call.c',
  'rule/checks.c',
  'rule/corrections.c',
  'rule/factors.c',
  'rule/offers.c',
  'rule/outputs.c',
  'rule/steps.c',
  'rule/targets.c',
  'ops/catalog.c',
  'shard/choose.c',
  'shard/combinations.c',
  'shard/confirm.c',
  'shard/cost.c',
  'shard/input_costs.c',
  'shard/options.c',
  'shard/path.c',
  'shard/plan.c',
  'shard/search.c',
  'shard/set_order.c',
  'shard/strided/dijkstra.c',
  'shard/strided/path_cache.c',
  'shard/strided/path_problem.c',
  'shard/strided/states.c',
  'shard/truth.c',
  'foreach/elements.c',
  'foreach/foreach.c',
  'foreach/lists.c',
  'foreach/memo.c',
  'foreach/optimizers.c',
  'explain/arguments.c',
  'explain/explain.c',
  'explain/fusion.c',
  'explain/rejected.c',
  'explain/traffic.c',
  'symbolic/expression.c',
  'symbolic/generalize.c',
  'symbolic/instance.c',
  'symbolic/symbolic.c',
  'graph/graph.c',
  'graph/memory.c',
  'graph/objects.c',
  'graph/symbols.c',
  'graph/trace.c',
  'graph/work.c',
  'training/checkpoint.c',
  'training/estimate.c',
  'training/fsdp.c',
  'training/optimizer.c',
  'training/replay.c',
  'training/roofline.c',
  'propagate.c',
)

# Each folder of ops/ lists in `families` the stems of its files that hold rows, and adds any others
# to `core_sources`.
each_family = ''
foreach group : ['pointwise', 'layout', 'reduce', 'index', 'matrix', 'image']
  families = []
  subdir('ops' / group)
  foreach family : families
    core_sources += files('ops' / group / family + '.c')
    each_family += ' X(@0@)'.format(family)
  endforeach
endforeach
configure_file(output: 'families.h', configuration: {'EACH_FAMILY': each_family})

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
  link_with: static_library(
    'core',
    core_sources,
    include_directories: root_include,
    dependencies: [math_dep, xxhash_dep.partial_dependency(includes: true, compile_args: true)],
  ),
  include_directories: root_include,
  dependencies: math_dep,
)
