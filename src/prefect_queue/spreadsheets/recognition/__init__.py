"""Finds the rows that a queue has already under another reference. A dispatch goes through these in order:

1. `earlier_items`: the first release read the row otherwise.
2. `respelled_rows`: its reference is spelled otherwise. `written_dates` does this for a date within it.
3. `regrouped_rows`: it has none, and like rows have shifted its number. `numbered_items` finds their items.
4. `imported_rows`: one of its cells is an imported item's reference, or that item's fields make its own.
   `purged_imports` does this by the reference alone.
5. `renamed_rows`: its reference is made of other columns. `earlier_ways` says which it may have had.
6. `matching_rows`: only its values can tell, as `plain_values` spells them.
7. `purged_rows`: the item that had its values is purged, and only their digest can tell.
8. `replaced_rows`: one of its values is destroyed or corrected, and only the rest of its row can tell.
   `one_cell_apart` compares them.

Each gives a row its item's reference where that is certain, and otherwise asks about it.
With `again`, `stopped_repeats` takes their place.
"""
