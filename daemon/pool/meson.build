pool_sources = files(
  'cache.c',
  'jobs.c',
  'outcome.c',
  'parent.c',
  'pool.c',
  'report.c',
  'resident.c',
  'timing.c',
  'usage.c',
  'worker.c',
)
