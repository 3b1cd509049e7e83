"""From a pasted launch command to the searches that test what it serves."""
