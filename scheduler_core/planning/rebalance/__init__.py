"""Which pods should move? Each move is simulated to where the scheduler would put the new pod."""
