"""Previews of imports and restores. A preview is the real plan without the commit."""
