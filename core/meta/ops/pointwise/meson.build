families = ['unary', 'binary', 'ternary', 'special', 'activation', 'gradient']
meta_sources += files('candidates.c', 'elementwise.c', 'pointwise.c')
