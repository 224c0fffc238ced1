"""What a column's cells mean. Each spelling is settled once for the whole column, never cell by cell."""
