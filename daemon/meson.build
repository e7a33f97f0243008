daemon_dep = declare_dependency(
  sources: files('listener.c', 'log.c', 'main.c', 'options.c', 'service.c', 'stats.c'),
  dependencies: [rpc_dep, jemalloc_dep],
)
