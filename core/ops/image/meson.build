families = ['convolution', 'grid_sampling', 'padding', 'pooling', 'patches', 'upsampling']
core_sources += files('convolution_backend.c', 'image.c')
