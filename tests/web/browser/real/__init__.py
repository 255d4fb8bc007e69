"""The dashboard on the demo, on a dump of a real control plane, and on a mirror of that control plane."""
