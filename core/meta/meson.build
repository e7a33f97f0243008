# Each folder of ops/ lists in `families` the stems of its files that hold rows, and adds any others
# to `meta_sources`.
meta_sources = files(
  'apply.c',
  'bind.c',
  'call.c',
  'catalog.c',
  'checks.c',
  'dtype.c',
  'factors.c',
  'local.c',
  'outputs.c',
  'placement.c',
  'release.c',
  'schema.c',
  'scope.c',
  'sharding.c',
  'steps.c',
  'strides.c',
  'targets.c',
  'tensor.c',
)

each_family = ''
foreach group : ['pointwise', 'layout', 'reduce', 'index', 'matrix', 'image']
  families = []
  subdir('ops' / group)
  foreach family : families
    meta_sources += files('ops' / group / family + '.c')
    each_family += ' X(@0@)'.format(family)
  endforeach
endforeach
configure_file(output: 'families.h', configuration: {'EACH_FAMILY': each_family})

meta_dep = declare_dependency(
  link_with: static_library(
    'meta',
    meta_sources,
    include_directories: root_include,
    dependencies: [math_dep, xxhash_dep.partial_dependency(includes: true, compile_args: true)],
  ),
  include_directories: root_include,
  dependencies: math_dep,
)
