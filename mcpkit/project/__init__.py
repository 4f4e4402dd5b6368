"""Starting projects from templates, packing them, and installing plugins."""
