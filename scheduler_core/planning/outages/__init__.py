"""What breaks when each node, rack, zone, switch or link fails in turn?"""
