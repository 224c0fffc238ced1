"""Making a project, and running one on this machine. Prefect is only ever run as a program here."""
