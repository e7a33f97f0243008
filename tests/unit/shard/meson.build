suites += {
  'shard': {
    'sources': files('suite.c', 'test_journeys.c', 'test_parts.c', 'test_plan.c', 'test_search.c'),
    'dependencies': [shard_dep],
  },
}
