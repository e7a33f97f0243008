subdir('fuzz')

# Each folder adds {name: {'sources': files, 'dependencies': list, 'link_args': list}}. A suite's
# sources define test_suite().
suites = {}
foreach folder : ['meta', 'shard', 'proto', 'client', 'daemon', 'survive']
  subdir('unit' / folder)
endforeach

foreach name, suite : suites
  test(
    name,
    executable(
      'test_' + name,
      'unit/main.c',
      suite['sources'],
      dependencies: [check_dep, suite['dependencies']],
      link_args: suite.get('link_args', []),
      include_directories: root_include,
      build_by_default: false,
    ),
    timeout: 300,
  )
endforeach

if cuda_dep.found()
  executable(
    'fake-probe',
    probe_source,
    'devices/fake_runtime.c',
    dependencies: [cuda_dep.partial_dependency(compile_args: true), jansson_dep],
  )
endif
