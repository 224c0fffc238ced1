"""Items, queue settings, errors and the lifecycle. Pure: nothing here does I/O."""
