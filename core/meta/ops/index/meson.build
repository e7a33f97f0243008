families = ['embedding']
