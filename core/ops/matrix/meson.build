families = [
  'attention',
  'distance',
  'factorize',
  'fft',
  'grouped',
  'matmul',
  'multilinear',
  'scaled',
  'solve',
  'spectral',
  'widening',
]
core_sources += files('batches.c', 'matrix_checks.c')
