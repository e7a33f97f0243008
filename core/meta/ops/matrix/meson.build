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
meta_sources += files('batches.c', 'operands.c')
