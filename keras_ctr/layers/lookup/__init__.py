"""The table of all fields' rows. Each form of `fields/forms.py` pools the rows that its input reads."""
