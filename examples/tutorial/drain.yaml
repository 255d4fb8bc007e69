changes:
  - drain: {nodes: [b1, c1]}
