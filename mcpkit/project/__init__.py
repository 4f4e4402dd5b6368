"""Starting projects from templates, and installing plugins."""
