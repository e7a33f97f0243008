executable('echo', 'echo.c', dependencies: uv_dep, build_by_default: false)
executable(
  'timer',
  'timer.c',
  link_with: cli_library,
  dependencies: [client_dep, uv_dep, jemalloc_dep],
  build_by_default: false,
)
