"""Raw cells to tokens, numbers, times, words and lists, and the readers that hand those to the fields."""
