"""The HTTP API and the web console. `app` builds them, and `server` runs them."""
