families = ['unary', 'binary', 'ternary', 'special', 'activation', 'gradient']
core_sources += files('partial_rules.c', 'elementwise.c', 'pointwise.c')
