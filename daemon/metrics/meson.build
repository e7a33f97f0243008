metrics_sources = files('address.c', 'exposition.c', 'http.c', 'metrics.c', 'snapshot.c')
