"""Starting and stopping the service's processes, and the commands that need its settings."""
