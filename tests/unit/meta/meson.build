suites += {
  'scope': {'sources': files('test_scope.c'), 'dependencies': core_dep},
  'descriptors': {'sources': files('test_descriptors.c'), 'dependencies': core_dep},
}
