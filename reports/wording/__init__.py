"""How keys, numbers, periods and refusals are put into words."""
