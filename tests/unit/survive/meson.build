small_chunks_dep = declare_dependency(
  sources: files('../../../core/base/scope.c'),
  compile_args: '-DBLOCK_PER_ALLOCATION',
)

suites += {
  'survive': {
    'sources': wire_test_sources + files('asking.c', 'test_huge.c', 'test_memory.c'),
    'dependencies': [calls_dep, small_chunks_dep],
    'link_args': allocation_link_args,
  },
}
