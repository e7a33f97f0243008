fs = import('fs')

client_sources = files('connect.c', 'json.c', 'shardprop.c', 'transport.c')
client_library = static_library('client', client_sources, dependencies: [proto_dep, jansson_dep])
client_dep = declare_dependency(link_with: client_library, dependencies: [proto_dep, jansson_dep])

libshardprop_static_dep = client_dep
if not fs.exists('../core/propagate.c')
  cli_dep = disabler()
  subdir_done()
endif

libshardprop = shared_library(
  'shardprop',
  link_whole: client_library,
  dependencies: [proto_dep, jansson_dep],
  soversion: 0,
  install: true,
)
install_headers('shardprop.h')

cli_args = []
cli_sources = files(
  'cli/command.c',
  'cli/input.c',
  'cli/main.c',
  'cli/ops.c',
  'cli/overload.c',
  'cli/pipeline.c',
  'cli/query.c',
  'cli/spelling.c',
  'cli/stats.c',
  'cli/suggest.c',
  'cli/tidy.c',
)
if fs.exists('python/meson.build')
  subdir('python')
endif
if fs.exists('cli/run.c')
  cli_sources += files('cli/run.c')
  cli_args += '-DHAVE_RUN'
endif
cli_dep = declare_dependency(sources: cli_sources, compile_args: cli_args, dependencies: client_dep)
