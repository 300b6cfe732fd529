"""Each family is a function from a Draft to a select with one right answer."""
