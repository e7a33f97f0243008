families = [
  'aliases',
  'axes',
  'copies',
  'factories',
  'joins',
  'random',
  'ranges',
  'rearrange',
  'reshape',
  'splits',
  'regions',
]
core_sources += files('dim_map.c', 'regrouping.c', 'tensor_options.c', 'views.c')
