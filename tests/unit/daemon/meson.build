suites += {
  'linger': {'sources': files('test_linger.c'), 'dependencies': [rpc_dep]},
  'rpc': {'sources': files('test_rpc.c'), 'dependencies': [rpc_dep]},
}
