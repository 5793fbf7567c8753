"""Train a network on raw CT perfusion, or segment with one."""
