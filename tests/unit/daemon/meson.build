suites += {'rpc': {'sources': files('test_rpc.c'), 'dependencies': [rpc_dep]}}
