"""What each user and item has just done, as further columns of a log."""
