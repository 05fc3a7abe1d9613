"""The compiled parts: the core that runs in the traced process, and the loops over stacks."""
