families = ['attention', 'grouped', 'matmul']
meta_sources += files('operands.c')
