families = ['advanced', 'counted', 'embedding', 'scatter', 'search', 'segments', 'slices']
meta_sources += files('indexing.c')
