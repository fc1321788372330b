"""What several tasks have in common. It is no task itself."""
