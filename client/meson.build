client_library = static_library(
  'client',
  'call_json.c',
  'connect.c',
  'json.c',
  'shardprop.c',
  'transport.c',
  dependencies: [proto_dep, jansson_dep],
)
client_dep = declare_dependency(link_with: client_library, dependencies: [proto_dep, jansson_dep])

if not for_wheel
  libshardprop = shared_library(
    'shardprop',
    link_whole: client_library,
    dependencies: [proto_dep, jansson_dep],
    soversion: 0,
    install: true,
  )
  custom_target(
    'static-libshardprop',
    output: 'libshardprop.a',
    command: [
      find_program('seal_archive.sh'), '@OUTPUT@', client_library, meson.project_build_root(),
    ],
    depends: libshardprop, # it is linked again whenever one of the archives changes
    install: true,
    install_dir: get_option('libdir'),
  )
  install_headers('shardprop.h')
  import('pkgconfig').generate(
    name: 'shardprop',
    description: 'Output layouts and DTensor sharding decisions for PyTorch ops',
    libraries: ['-L${libdir}', '-lshardprop'],
    libraries_private: '-lm',
    requires_private: [msgpack_dep, jansson_dep],
  )
endif

subdir('python')
subdir('cli/graph/page')

cli_library = static_library(
  'cli',
  page_source,
  sources: files(
    'cli/bench/bench.c',
    'cli/bench/check.c',
    'cli/bench/histogram.c',
    'cli/bench/load.c',
    'cli/bench/pattern.c',
    'cli/bench/tally.c',
    'cli/bench/transformer.c',
    'cli/bench/workload.c',
    'cli/check.c',
    'cli/command.c',
    'cli/describe.c',
    'cli/devices.c',
    'cli/dialect.c',
    'cli/explain/composite.c',
    'cli/explain/explain.c',
    'cli/explain/print.c',
    'cli/explain/typed.c',
    'cli/gpu_flags.c',
    'cli/graph/file.c',
    'cli/graph/graph.c',
    'cli/graph/groups.c',
    'cli/graph/model.c',
    'cli/graph/origins.c',
    'cli/graph/page.c',
    'cli/graph/print.c',
    'cli/input.c',
    'cli/meshes.c',
    'cli/ops.c',
    'cli/output_file.c',
    'cli/overload.c',
    'cli/pipeline.c',
    'cli/plan/plan.c',
    'cli/plan/plot.c',
    'cli/plan/report.c',
    'cli/plan/search.c',
    'cli/plan/setup.c',
    'cli/private_daemon.c',
    'cli/query.c',
    'cli/run.c',
    'cli/spelling.c',
    'cli/stats.c',
    'cli/stats_page.c',
    'cli/table.c',
    'cli/tidy.c',
  ),
  dependencies: [client_dep, math_dep, xxhash_dep.partial_dependency(includes: true, compile_args: true)],
)
cli_dep = declare_dependency(sources: files('cli/main.c'), link_with: cli_library, dependencies: client_dep)
