"""Which nodes must be added so that every pod fits?"""
