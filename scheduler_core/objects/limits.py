"""How large an input may be. Each limit is well above a cluster of 5,000 nodes and 150,000 pods."""

MAX_INPUT_BYTES = 4 * 2**30
"""All files of one input together, unpacked."""
MAX_OBJECT_BYTES = 8 * 2**20
MAX_OBJECTS = 2_000_000
MAX_DEPTH = 100
MAX_GZIP_RATIO = 400
GZIP_ALLOWANCE_BYTES = 32 * 2**20
"""What a gzip file may unpack to before its ratio counts."""
MAX_ALIAS_RATIO = 10
ALIAS_ALLOWANCE_BYTES = 32 * 2**20
"""What YAML aliases may add to a file before their ratio to its size counts."""
MAX_REPLICAS = 200_000
MAX_NEW_PODS = 500_000
"""The pods that workloads may create in one step, and all that one simulation may create."""
MAX_NEW_POD_BYTES = 2 * 2**30
"""Their templates' size, counted once for each of them."""
MAX_RULES = 1000
"""Of each sort in a pod, a node or a selector. Each rule is tried on every node."""
MAX_ANCESTORS = 32
"""Of a cohort or a queue."""
MAX_PROBLEMS = 20
MAX_WARNINGS = 50
MAX_CLAIM_CONSUMERS = 256
"""Kubernetes' limit on the pods that share one ResourceClaim."""
MAX_CLAIM_DEVICES = 32
"""Kubernetes' limit on the devices of one ResourceClaim."""
