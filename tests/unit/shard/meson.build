suites += {
  'shard': {
    'sources': files('suite.c', 'test_path_cache.c', 'test_parts.c', 'test_plan.c', 'test_search.c'),
    'dependencies': [core_dep],
  },
}
