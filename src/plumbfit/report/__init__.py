"""A fit laid out for people: the summary, the page and the pictures."""
