"""The business steps of the invoice job."""
