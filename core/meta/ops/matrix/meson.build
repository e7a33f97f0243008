families = ['matmul']
