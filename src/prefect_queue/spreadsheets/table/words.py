"""The words by which totals, balances and footers are known. Patterns match folded text."""

import re
from functools import lru_cache

from prefect_queue.spreadsheets.names import words_of
from prefect_queue.spreadsheets.values.dates import is_date, months

STEMS = words_of("tota sum soma gesamt ergebnis result sald solde balance forward razem toplam того")
"""Looking for these first spares most columns the patterns."""

_TOTAL = re.compile(
    r"(?:grand?[ -]?)?(?:sub[ -]?)?tota(?:l|les|ls|is|le|li|ux|al)|sous-total|sum|sumas?|sumatori[ao]|soma"
    r"|(?:zwischen|gesamt|end)?summe|(?:ins)?gesamt(?:betrag|ergebnis)?|ergebnis|^(?:overall )?result$"
    r"|eindtotaal|totalt|summa|razem|toplam|итого|合计|总计|小计|合計|小計"
)
TOTAL_OR_BALANCE = re.compile(rf"\b(?:{_TOTAL.pattern}|solde|balance|forward)\b|saldo\b", re.IGNORECASE)
_STARTS_OR_ENDS = re.compile(rf"^\W*(?:{_TOTAL.pattern})\b(?![-.]\w)|\s(?:{_TOTAL.pattern})\W*$")
_ALONE = re.compile(
    r"\*[* ]*|\W*(?:(?:neto |importe )?a pagar|base(?: imponible)?|(?:amount|balance|net) (?:due|payable)|to pay"
    r"|(?:(?:n\w*\W* de|number of) )?(?:registros|filas|facturas|recuento|rows|records|invoices|payments|count))\W*"
)
_QUALIFIERS = words_of(
    "general generales geral final global grand gran net neto amount importe monto due a pagar y sigue "
    "for of the de del la el por all day dia week semana month mes year ano period periodo page pagina "
    "facturas factura invoices invoice pagos payments items rows records registros lines lineas "
    "proveedor supplier vendor cliente customer cuenta account eur usd gbp "
    "ttc ht complessivo generale genel netto brutto betrag montant importo"
)
_COLUMN_WORDS = words_of(
    "name first last full given family surname title job role position department office city town country "
    "address street mail email e phone mobile work home company supplier vendor customer contact user id code "
    "number no type status state description text note notes comment date required optional of "
    "nombre apellido apellidos completo puesto cargo departamento oficina ciudad pais direccion correo telefono "
    "empresa proveedor cliente contacto usuario codigo numero tipo estado descripcion texto nota fecha "
    "obligatorio opcional de del"
)
BALANCE = re.compile(
    r"\b(?:saldo|solde) (?:anterior|ini[ctz]iale?|finale?|actual|atual|contable|disponible|precedente?"
    r"|crediteur|debiteur)"
    r"|\b(?:anfangs|end|schluss|begin|eind|alter |neuer )saldo|\b(?:ancien|nouveau) solde"
    r"|\bbalance forward|\b(?:balance )?(?:brought|carried) forward|\bbalance [bc]/[fd]"
    r"|\b(?:opening|closing|beginning|ending|starting|previous|ledger|available) balance|\bkontostand"
    r"|^(?:saldo|solde|balance)(?:\W*$| (?:(?:as )?(?:at|of|on)|a[lmu]?|em|per) \d)"
)
_SUMMARY = re.compile(
    r"(?:iva|igic|igv|vat|tax|irpf|retencion|descuento|discount|net[oa]?|brut[oa]|gross|diferencia|promedio"
    r"|mwst|tva|btw|durchschnitt|mittelwert|moyenne|media|average|mean|max(?:imo|imum)?|min(?:imo|imum)?)[\d\W]*"
)
_WITH_COUNT = re.compile(r".+ \(\d+\)")
NOTE = re.compile(r"\W*(?:not[ae]s?|obs\w*|n\.?b\.?|important\w*)\b")
_PAGE_NUMBER = r"(?:page|p[aá]gina|p[aá]g\.?|seite|hoja):? \d"
PAGE = re.compile(rf"\W*{_PAGE_NUMBER}")
CONTINUED = re.compile(
    r"(?:[-\u2013,(\[ ]{0,4}\b(?:continued(?: (?:on|from|overleaf)\b.*)?"
    r"|cont['\u2019]?d|cont\.|continuaci[oó]n|fortsetzung"
    rf"|{_PAGE_NUMBER}+(?: ?(?:of|de|von|/) ?\d+)?)\W*){{1,2}}$",
    re.IGNORECASE,
)
"""What a page break adds to a group's name. This matches text as it is written."""
_YEAR_OR_MONTH = re.compile(r"\b(?:19|20)\d\d\b|^(?:0[1-9]|1[0-2])[/-]\d\d$")
ROW_IN_ONE_CELL = re.compile(r"^(?!\W*\d\d?\W* )\S*\d|(?<![\d.,])\d+(?:[.,]\d{3})*[.,]\d\d(?![.,]?\d| ?%)")
"""It starts with a code, which a footnote's number is not, or has an amount with cents."""
_FIGURE_AT_AN_END = re.compile(r"^(?!(?:19|20)\d\d )\S*\d|\d[.,]\d\d\W*(?:[A-Z]{3}|euros?)?\W*$")
HEADING = re.compile(r"[^:]+:|[*#].*\w.*[*#]")
"""Such as `Paid:` or `** Paid **`, which stand over what follows."""
MARKED = re.compile(r"[*#]|[^\W\d][\w ./]{0,30}: |\(.*\)$")
"""A footer only by its punctuation, which a row of data may have too."""
STAMP = re.compile(
    r"(?:\w+ ){0,2}(?:(?:generat|print|export|prepar|creat|review|approv|check|sign|updat|issu|download)ed|run on"
    r"|(?:gener|export|prepar|elabor|revis|aprob|firm|actualiz|cre)ad[oa]|impres[oa]|emitid[oa]"
    r"|erstellt|gedruckt|exportiert|edite|imprime|genere|stampato|generato|gerado|impresso|afgedrukt)"
    r"(?: (?:by|on|at|from|por|el|en|am|von|le|par|il|da|em|op)\b| \d|$)"
    r"|(?:data )?as (?:of|at) \d|\d+ (?:rows?|records?|filas?|registros?)\b"
    r"|\W*(?:confiden[tc]ial|gracias|thank you)\W*$|©|copyright\b"
)
"""What a report says of itself, such as when it was printed."""
FOOTER = re.compile(
    rf"{MARKED.pattern}|{PAGE.pattern}|[^\W\d][\w ./]{{0,30}}:$|\W*(?:end|fin) (?:of|del?)\b|{STAMP.pattern}"
)


@lru_cache(maxsize=4096)
def beside_total(text: str) -> frozenset[str] | None:
    """What a label says besides "total", a period and the like; None if it is no such label."""
    if _ALONE.fullmatch(text):
        return frozenset()
    if not _STARTS_OR_ENDS.search(text):
        return None
    return naming_words(re.sub(rf"\b(?:{_TOTAL.pattern})\b", "", text))


def says_only_total(text: str) -> bool:
    return beside_total(text) == frozenset()


def sums_up(label: str, is_thin: bool) -> bool:
    """Such as "VAT 21%", or in a thin row "Alfa (3)", which is how Odoo heads a group and gives its sum."""
    return bool(_SUMMARY.fullmatch(label) or (is_thin and _WITH_COUNT.fullmatch(label)))


def bare_number(label: str) -> str:
    """The 24 of "Total 24", which may be a name. Empty if the label has other words, or a period."""
    rest = _TOTAL.sub("", label).strip()
    if not re.fullmatch(r"\d[\d/-]*", rest) or _YEAR_OR_MONTH.search(rest) or is_date(rest):
        return ""
    return rest


@lru_cache(maxsize=4096)
def naming_words(text: str) -> frozenset[str]:
    return frozenset(word for word in words_of(text) - _QUALIFIERS if word not in months())


def names_a_column(text: str) -> bool:
    """Such as "first name" or "(as on the card)"."""
    if text[:1] + text[-1:] in ("()", "[]", "<>"):
        return True
    words = words_of(text)
    return bool(words) and words <= _COLUMN_WORDS


def is_period(text: str) -> bool:
    """Such as "enero 2026", which has digits and is no reference."""
    return not naming_words(text) and not words_of(text).isdisjoint(months())


def is_note(texts: list[str], *, ends_page: bool) -> bool:
    """Whether a row says more than a line of dashes, a bare "Total", a page's number or its stamp do."""
    worded = [text for text in texts if any(map(str.isalpha, text))]
    if not worded or any(map(PAGE.match, worded)) or beside_total(worded[0]) is not None:
        return False
    return not (ends_page and STAMP.match(worded[0]))


def is_footnote(text: str) -> bool:
    """A sentence may start with a year or mention an amount. A row starts with a code, or ends in its amount."""
    return is_prose(text) and not _FIGURE_AT_AN_END.search(text)


def is_prose(text: str) -> bool:
    """A sentence: several words, most of them in lower case, as those of a name are not."""
    words = text.split()
    return len(words) > 4 and 2 * sum(word[0].islower() and len(word) > 3 for word in words) >= len(words) - 2
