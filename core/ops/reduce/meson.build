families = [
  'batch_norm',
  'extremum',
  'group_norm',
  'histogram',
  'layer_norm',
  'margin_loss',
  'nll_loss',
  'pairwise_loss',
  'scan',
  'softmax',
  'sum',
  'vector_norm',
  'weight_norm',
]
core_sources += files('loss.c', 'normalization.c', 'reduction.c')
