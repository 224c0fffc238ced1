"""What the invoice job's flows agree on."""

from pathlib import Path

from prefect_queue.spreadsheets import ReadOptions

QUEUE = "facturas-por-validar"
MAX_RETRIES = 2
RETRY_DELAY = 2  # Seconds, so that the sample finishes soon.
WORKBOOK = str(Path(__file__).with_name("facturas.xlsx"))
COLUMNS = ReadOptions(
    reference="numero",
    fields={
        "facturaId": "numero:text",
        "proveedor": "proveedor:text",
        "cif": "cif:text",
        "fecha": "fecha:date",
        "pedido": "pedido:text",
        "base": "base:number",
        "iva": "iva:number",
        "monto": "monto:number",
    },
)
