"""One module for each command. Each defines ``command``, and imports its workflow only when it runs."""
