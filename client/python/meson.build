if not python_dep.found()
  subdir_done()
endif

# Outside a wheel, not Python's own folder: the package serves every Python from 3.10 on, and the
# programs find it here (proto/paths/install_path.c).
python_install_dir = for_wheel ? wheel_python.get_install_dir(pure: false) : 'lib/shardprop/python'

python_native = shared_module(
  '_native.abi3',
  'native/answer.c',
  'native/candidates.c',
  'native/codec.c',
  'native/connection.c',
  'native/module.c',
  'native/op_info.c',
  'native/question.c',
  'native/shortcut.c',
  'native/specs.c',
  name_prefix: '',
  c_args: ['-DPy_LIMITED_API=0x030A0000', '-DPY_SSIZE_T_CLEAN'],
  link_args: ['-Wl,--exclude-libs,ALL'],
  dependencies: [
    client_dep,
    math_dep,
    python_dep.partial_dependency(compile_args: true, includes: true),
  ],
  install: true,
  install_dir: python_install_dir / 'shardprop',
)

python_sources = [
  'shardprop/__init__.py',
  'shardprop/_boot/sitecustomize.py',
  'shardprop/_check/__init__.py',
  'shardprop/_check/__main__.py',
  'shardprop/_check/calls.txt.gz',
  'shardprop/_check/command.py',
  'shardprop/_check/compare.py',
  'shardprop/_check/draw.py',
  'shardprop/_check/processes.py',
  'shardprop/_check/stock.py',
  'shardprop/_check/verdicts.py',
  'shardprop/_client.py',
  'shardprop/_connections.py',
  'shardprop/_native.pyi',
  'shardprop/_no_native.py',
  'shardprop/py.typed',
  'shardprop/torch/__init__.py',
  'shardprop/torch/_build.py',
  'shardprop/torch/_by_batch.py',
  'shardprop/torch/_cache_keys.py',
  'shardprop/torch/_caches.py',
  'shardprop/torch/_capture/__init__.py',
  'shardprop/torch/_capture/arguments.py',
  'shardprop/torch/_capture/gpu.py',
  'shardprop/torch/_capture/inputs.py',
  'shardprop/torch/_capture/lifetimes.py',
  'shardprop/torch/_capture/loss.py',
  'shardprop/torch/_capture/patterns.py',
  'shardprop/torch/_capture/placing.py',
  'shardprop/torch/_capture/precision.py',
  'shardprop/torch/_capture/recording.py',
  'shardprop/torch/_capture/spans.py',
  'shardprop/torch/_capture/step.py',
  'shardprop/torch/_capture/tensor_parallel.py',
  'shardprop/torch/_capture/tracer.py',
  'shardprop/torch/_corrections.py',
  'shardprop/torch/_coverage.py',
  'shardprop/torch/_descriptors.py',
  'shardprop/torch/_dispatch.py',
  'shardprop/torch/_dynamo.py',
  'shardprop/torch/_fallback.py',
  'shardprop/torch/_gathered_views.py',
  'shardprop/torch/_handlers.py',
  'shardprop/torch/_hooks.py',
  'shardprop/torch/_host.py',
  'shardprop/torch/_link.py',
  'shardprop/torch/_local.py',
  'shardprop/torch/_meshes.py',
  'shardprop/torch/_metadata.py',
  'shardprop/torch/_op_info.py',
  'shardprop/torch/_originals.py',
  'shardprop/torch/_placements.py',
  'shardprop/torch/_replicated.py',
  'shardprop/torch/_report.py',
  'shardprop/torch/_server.py',
  'shardprop/torch/_sharding.py',
  'shardprop/torch/_shortcut.py',
  'shardprop/torch/_strategies.py',
  'shardprop/torch/_suggestion.py',
  'shardprop/torch/_symbolic_cache.py',
  'shardprop/torch/_symbols.py',
  'shardprop/torch/_values.py',
  'shardprop/torch/_verify.py',
  'shardprop/torch/_workers.py',
  'shardprop/torch/release_digests.json',
]

foreach source : python_sources
  install_data(source, rename: source, install_dir: python_install_dir)
endforeach

# An importable copy in the build folder. The old files are unlinked, since one may be mapped.
lay_out = '''
  cd "$1" && to=$2 native=$3 && shift 3 &&
  cp --remove-destination --parents "$@" "$to" &&
  cp --remove-destination "$native" "$to/shardprop" && touch "$to/package.stamp"
'''.replace('\n', ' ')
custom_target(
  'python-package',
  output: 'package.stamp',
  input: [python_native, python_sources],
  command: [
    'sh', '-c', lay_out, 'sh',
    meson.current_source_dir(), meson.current_build_dir(), python_native.full_path(),
    python_sources,
  ],
  build_by_default: true,
)
