suites += {
  'client': {
    'sources': wire_test_sources + files('test_client.c'),
    'dependencies': [client_dep],
    'link_args': allocation_link_args,
  },
}
