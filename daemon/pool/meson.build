pool_sources = files(
  'cache.c',
  'jobs.c',
  'outcome.c',
  'parent.c',
  'pool.c',
  'report.c',
  'resident.c',
  'usage.c',
  'worker.c',
)
