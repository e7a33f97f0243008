project(
  'shardprop',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=release', 'b_staticpic=true'],
)

for_wheel = get_option('wheel')
subdir('dependencies')

# Costs must round exactly as Python's do, because ties decide: no fused multiply-add.
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSHARDPROP_VERSION="@0@"'.format(meson.project_version()),
  '-ffp-contract=off',
  '-fvisibility=hidden',
  language: 'c',
)

# A trainer's misses run with cold caches, where -O3's larger code is slower.
if get_option('optimization') == '3'
  add_project_arguments('-O2', language: 'c')
endif

if for_wheel
  add_project_link_arguments('-static-libgcc', language: 'c') # jemalloc's profiler needs it
endif

if get_option('b_sanitize') != 'none'
  add_project_arguments('-DBLOCK_PER_ALLOCATION', language: 'c')
endif

root_include = include_directories('.')

# Each folder uses only those before it; client and daemon do not use each other.
subdir('core')
subdir('proto')
subdir('client')
subdir('daemon/rpc')
subdir('daemon')

# The programs are defined here so that they land at the top of the build folder.
shardprop = executable('shardprop', dependencies: cli_dep, install: true)
shardpropd = executable('shardpropd', dependencies: daemon_dep, install: true)
subdir('docs')

# Meson always links cudart. After the static one it is not needed, so the probe runs on any host.
cuda_dep = dependency(
  'cuda',
  modules: ['cudart_static', 'cudart'],
  include_type: 'system',
  required: get_option('cuda'),
)
probe_source = files('daemon/probe/probe.c')
if cuda_dep.found()
  executable('shardprop-probe', probe_source, dependencies: [cuda_dep, jansson_dep], install: true)
endif

subdir('tests/bench')

check_dep = dependency('check', required: get_option('tests'))
if check_dep.found()
  subdir('tests')
endif
