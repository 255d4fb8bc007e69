"""How do the same pods fare under several configurations?"""
