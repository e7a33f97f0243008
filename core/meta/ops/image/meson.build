families = ['convolution', 'padding', 'pooling']
meta_sources += files('convolution_backend.c', 'image.c')
