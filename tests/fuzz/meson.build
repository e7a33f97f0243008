calls_dep = declare_dependency(
  link_with: static_library(
    'calls',
    'draw.c',
    'mutate.c',
    'sound.c',
    dependencies: client_dep,
    build_by_default: false,
  ),
  dependencies: client_dep,
)

executable('print_requests', 'print_requests.c', dependencies: calls_dep, build_by_default: false)

cli = '../../client/cli'
daemon = '../../daemon'

# Each fuzzer's sources besides its own.
fuzzers = {
  'reply': [],
  'names': files(cli / 'spelling.c'),
  'query': files(
    cli / 'command.c',
    cli / 'dialect.c',
    cli / 'input.c',
    cli / 'overload.c',
    cli / 'spelling.c',
    cli / 'tidy.c',
  ),
  'flags': files(
    daemon / 'log.c',
    daemon / 'log_writer.c',
    daemon / 'metrics/address.c',
    daemon / 'options.c',
  ),
}

# Only a build with coverage for libFuzzer links them. Any other still compiles them, for lint.
fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')
foreach name, sources : fuzzers
  build_target(
    'fuzz_' + name,
    'fuzz_@0@.c'.format(name),
    sources,
    target_type: fuzzing ? 'executable' : 'static_library',
    dependencies: [calls_dep, uv_dep],
    link_args: fuzzing ? '-fsanitize=fuzzer' : [],
    build_by_default: false,
  )
endforeach
