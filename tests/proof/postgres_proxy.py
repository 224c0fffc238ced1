"""Loses PostgreSQL's replies, as `LossyProxy` loses the service's."""

from contextlib import suppress
from urllib.parse import urlsplit

from tests.support.service import LossyProxy

_NO_TRANSACTION_IS_OPEN = b"Z\0\0\0\x05I"


class LossyPostgresProxy(LossyProxy):
    """Drops only a reply that ends a transaction, so the commit has happened."""

    def __init__(self, database_url, drop=None):
        super().__init__(database_url, drop)
        self.url = database_url.replace(f":{urlsplit(database_url).port}/", f":{urlsplit(self.url).port}/")

    def _carry_replies(self, service, client, unanswered):
        with suppress(OSError):
            while data := service.recv(1 << 16):
                if data.endswith(_NO_TRANSACTION_IS_OPEN) and self._substitute("commit") is not None:
                    break
                client.sendall(data)
        self._hang_up(client, service)
