"""The invoice job: a dispatcher fills the queue, and performers empty it."""
