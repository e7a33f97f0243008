families = ['convolution', 'grid_sampling', 'padding', 'pooling', 'rearranging', 'upsampling']
meta_sources += files('convolution_backend.c', 'image.c')
