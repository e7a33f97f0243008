rpc_dep = declare_dependency(
  link_with: static_library('rpc', 'connection.c', 'deferred.c', 'linger.c', 'scheduling.c', 'server.c', dependencies: [proto_dep, uv_dep]),
  dependencies: [proto_dep, uv_dep],
)
