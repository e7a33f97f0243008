# The client's suite shares these.
wire_test_sources = files('allocations.c', 'fixtures.c')
allocation_link_args = []
foreach name : ['malloc', 'calloc', 'realloc', 'free', 'msgpack_zone_init', 'msgpack_unpack']
  allocation_link_args += '-Wl,--wrap=' + name
endforeach

suites += {
  'proto': {
    'sources': wire_test_sources + files(
      'test_decode.c',
      'test_encode.c',
      'test_frame.c',
      'test_graph.c',
      'test_responder.c',
    ),
    'dependencies': [client_dep],
    'link_args': allocation_link_args,
  },
}
