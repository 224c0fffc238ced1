"""The operator's web console: server-rendered pages over the facade."""

from prefect_queue.service.console.routing import mount_console
from prefect_queue.service.console.sessions import sign_in_link

__all__ = ["mount_console", "sign_in_link"]
