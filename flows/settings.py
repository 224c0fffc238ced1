"""What the invoice job's flows agree on."""

from pathlib import Path

from prefect_queue.spreadsheets import ReadOptions

QUEUE = "facturas-por-validar"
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
