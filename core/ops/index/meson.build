families = ['advanced', 'counted', 'embedding', 'scatter', 'lookups', 'segments', 'slices']
core_sources += files('indexing.c')
