"""The parts of ``analyse_perfusion``: its settings, what a user adds to a scan, the result and its folder."""
