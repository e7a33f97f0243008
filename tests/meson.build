# Each folder adds {name: {'sources': files, 'dependencies': list, 'link_args': list}}. A suite's
# sources define test_suite().
suites = {}
foreach folder : ['meta', 'shard', 'proto', 'client', 'daemon']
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
