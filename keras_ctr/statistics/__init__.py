"""Label statistics (target encoding): cells, the search for crosses, and the orders that leak no label."""
