"""From maps to regions, volumes and overlap metrics."""
