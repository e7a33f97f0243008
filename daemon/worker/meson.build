if not python_dep.found()
  subdir_done()
endif

worker_sandbox = shared_module(
  'sandbox',
  'sandbox.c',
  'syscalls.c',
  include_directories: root_include,
  dependencies: seccomp_dep,
  link_args: for_wheel ? ['-Wl,-rpath,$ORIGIN'] : [],
  install: true,
  install_dir: python_install_dir / 'shardprop_worker',
)

if for_wheel
  custom_target(
    'bundled-libseccomp',
    output: 'libseccomp.so.2',
    command: ['cp', '--dereference', seccomp_dep.get_variable('libdir') / 'libseccomp.so.2', '@OUTPUT@'],
    install: true,
    install_dir: python_install_dir / 'shardprop_worker',
  )
endif

worker_sources = [
  'shardprop_worker/__init__.py',
  'shardprop_worker/__main__.py',
  'shardprop_worker/parent.py',
  'shardprop_worker/sandbox.py',
  'shardprop_worker/serve.py',
  'shardprop_worker/tiers/__init__.py',
  'shardprop_worker/tiers/allowlist.py',
  'shardprop_worker/tiers/call.py',
  'shardprop_worker/tiers/eager.py',
  'shardprop_worker/tiers/failure.py',
  'shardprop_worker/tiers/fake.py',
  'shardprop_worker/tiers/metadata.py',
  'shardprop_worker/tiers/ops.txt',
  'shardprop_worker/tiers/options.py',
  'shardprop_worker/tiers/order.py',
  'shardprop_worker/tiers/sharded.py',
  'shardprop_worker/tiers/symbols.py',
]

foreach source : worker_sources
  install_data(source, rename: source, install_dir: python_install_dir)
endforeach

# In the build folder too it lies beside the package `shardprop`, where the daemon looks for it.
lay_out_worker = '''
  stamp=$PWD/$1 && cd "$2" && to=$3 library=$4 && shift 4 &&
  cp --remove-destination --parents "$@" "$to" &&
  cp --remove-destination "$library" "$to/shardprop_worker" && touch "$stamp"
'''.replace('\n', ' ')
custom_target(
  'worker-package',
  output: 'package.stamp',
  input: [worker_sandbox, worker_sources],
  command: [
    'sh', '-c', lay_out_worker, 'sh', '@OUTPUT@',
    meson.current_source_dir(), meson.project_build_root() / 'client/python',
    worker_sandbox.full_path(), worker_sources,
  ],
  build_by_default: true,
)
