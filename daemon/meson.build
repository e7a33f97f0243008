subdir('metrics')
subdir('pool')
subdir('worker')

daemon_sources = files(
  'computation.c',
  'fallback.c',
  'graphs.c',
  'input_bytes.c',
  'listener.c',
  'log.c',
  'log_relay.c',
  'log_writer.c',
  'main.c',
  'options.c',
  'ranks.c',
  'service.c',
  'stats.c',
  'systemd.c',
)
daemon_dep = declare_dependency(
  sources: daemon_sources + metrics_sources + pool_sources,
  dependencies: [rpc_dep, event_dep, jemalloc_dep],
)
