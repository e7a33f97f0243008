proto_library = static_library(
  'proto',
  'buffer.c',
  'decode.c',
  'decode_value.c',
  'encode.c',
  'field.c',
  'frame.c',
  'install_path.c',
  'pack.c',
  'printable.c',
  'responder.c',
  'rpc.c',
  'socket_path.c',
  'torch_desc.c',
  dependencies: [core_dep, msgpack_dep],
)
proto_dep = declare_dependency(link_with: proto_library, dependencies: [core_dep, msgpack_dep])
