"""What two or all of the backends do alike."""
