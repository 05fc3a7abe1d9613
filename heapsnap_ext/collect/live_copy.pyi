from heapsnap_ext.collect.state_file import StateCopy

def copy_running_state(file: int) -> StateCopy:
    """The state at one instant. Read the process's definitions afterwards."""
