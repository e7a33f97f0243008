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
  'windows',
]
meta_sources += files('dim_map.c', 'options.c', 'views.c')
