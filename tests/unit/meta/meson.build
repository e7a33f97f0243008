suites += {
  'scope': {'sources': files('test_scope.c'), 'dependencies': meta_dep},
  'descriptors': {'sources': files('test_descriptors.c'), 'dependencies': meta_dep},
}
