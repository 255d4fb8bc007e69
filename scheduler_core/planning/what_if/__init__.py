"""What would happen if these manifests were applied?"""
