families = []
meta_sources += files('elementwise.c')
