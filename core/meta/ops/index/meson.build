families = []
