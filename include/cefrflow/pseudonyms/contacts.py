"""Finds what leads straight to a person by its form: numbers, addresses, links and handles.

No check digit is tested, since a mistyped number is as personal. Every repetition is bounded, so time is linear.
"""

import re
from collections.abc import Iterator

from cefrflow.pseudonyms.lexicon import people
from cefrflow.pseudonyms.spans import Span, without_overlaps

_GAP = r"[ \xa0]"
_UNIT = (
    r"(?i:kr|kronor|sek|eur|euros?|dollars?|usd|gbp|pounds?|yen|chf|km|m|mil|meters?|miles?|kg|min|minut\w*|timm\w+"
    r"|stunden?|hours?|dag\w*|tage?n?|days?|år|jahre?n?|years?|gånger|mal|times|uhr|procent|prozent|percent"
    r"|personer|personen|people|människor|menschen|invånare|einwohner)\b|[$€£%]|:-"
)
_HOUSE = rf"\d{{1,4}}(?:[A-Za-z]| [A-H]|[/-]\d{{1,3}})?\b(?![.,:]\d|{_GAP}?(?:{_UNIT}))"
_BEFORE_HOUSE = r"[ \xa0.,:_-]{0,3}"
_NAMED = r"[A-ZÅÄÖÜ][\w'.-]{1,30}"
_SWEDISH_STREET = r"(?:gatan|vägen|gränd(?:en)?|stigen)"
_GERMAN_STREET = r"(?:stra?(?:ß|ss)e?|str\.?|gasse|allee)"
_NO_STREET = (
    r"(?!(?i:(?:motor|järn|lands|halv|hem|cykel)väg|vintergatan"
    r"|(?:heim|schul|rück|um|arbeits)weg|(?:arbeits|park|spiel|sitz)platz))"
)
_ENGLISH_STREET = r"(?:street|st|road|rd|avenue|ave|lane|boulevard|blvd)"
_STREETS = (
    rf"(?:(?:Norra|Södra|Östra|Västra|Stora|Lilla) )?{_NO_STREET}"
    rf"[\w-]{{2,40}}(?i:{_SWEDISH_STREET}|{_GERMAN_STREET}|gata|väg|torget|allén){_BEFORE_HOUSE}{_HOUSE}",
    rf"{_NO_STREET}{_NAMED}(?i:weg|platz|damm|ufer|-ring|backen){_BEFORE_HOUSE}{_HOUSE}",
    rf"(?:{_NAMED} )?{_NAMED}s (?i:gata|väg|torg|gränd|allé) {_HOUSE}",
    rf"{_NAMED} (?i:{_GERMAN_STREET}){_BEFORE_HOUSE}{_HOUSE}",
    rf"{_NAMED}er (?:Weg|Platz|Ring|Damm) {_HOUSE}",
    rf"(?:(?:Am|An der|Im|Auf dem) )?{_NAMED} {_HOUSE}(?=,\s{{1,3}}\d{{3}} ?\d\d [A-ZÅÄÖÜ])",
    rf"(?<=\bpå ){_NO_STREET}{_NAMED}{_SWEDISH_STREET}\b",
    rf"\d{{1,5}}[A-Za-z]?,? (?:(?:{_NAMED}|\d{{1,3}}(?:st|nd|rd|th)) ){{1,3}}"
    rf"(?:(?i:{_ENGLISH_STREET})|Drive|Way|Court|Place|Close|Square|Terrace|Crescent|Gardens)\b",
    rf"(?:(?<=\b(?:at|on|is) )|(?<=: ))\d{{1,5}}[a-z]? (?!(?:{_UNIT})|(?:an?|the|in|on|of|to|lane)\b)"
    rf"(?:[a-z]{{3,20}} ){{1,2}}{_ENGLISH_STREET}\b",
)
_STREET = re.compile(rf"(?<![\w-])(?:{'|'.join(_STREETS)})")
# After a street, and perhaps a town and a state.
_POSTCODE = re.compile(rf"\.?,?\s{{1,3}}(?:(?:{_NAMED},? ){{1,3}})?(\d{{3}} ?\d\d(?:-\d{{4}})?)\b(?! ?(?:{_UNIT}))")
# A British one anywhere, and another where it opens a line, before its town.
_LONE_POSTCODES = (
    r"\b[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}\b",
    rf"(?m)^ {{0,200}}(?:D-)?(\d{{3}} ?\d\d)(?<!000) (?!{_UNIT})[A-ZÅÄÖÜ]",
)

_DOMAIN = r"(?:com|org|net|edu|se|de|uk|nu|at|ch|io|me|ee|be|gg|eu)"
_MAIL_HOSTS = r"(?:gmail|hotmail|outlook|yahoo|icloud|gmx|telia)"
_EMAIL = (
    r"(?<![\w.%+-])[\w%+-][\w.%+'-]{0,63}(?:"
    r"(?:@|\ ?[(\[](?:at|snabel-a)[)\]]\ ?|\ snabel-?a\ )[^\W_][\w-]{0,62}"
    r"(?:(?:\.|\ (?:dot|punkt)\ )[\w-]{1,63}){0,4}"
    rf"|\ ?@\ ?[\w-]{{1,63}}\ ?[.,]\ ?{_DOMAIN}\b|\ at\ {_MAIL_HOSTS}(?:\.|\ dot\ ){_DOMAIN}\b)"
)
_LINK = rf"(?<![\w@.-])(?:https?://|www\.|(?:[\w-]{{1,63}}\.){{1,3}}{_DOMAIN}/)[^\s<>\"]{{0,2000}}[\w/=]"
_WIKIPEDIA = re.compile(r"(https?://)?(\w+\.)?wikipedia\.org/")
_FRONT_PAGE = re.compile(r"(?:https?://)?(?:www\.)?([\w-]+)(?:\.\w{2,3}){1,2}/?")
_SERVICE = r"snap(?:chat)?|insta(?:gram)?|tiktok|discord|skype|telegram|twitter|användarnamn|benutzername|username"
_HANDLES = (
    r"(?<![\w@])(@(?=[\d._]{0,30}[^\W\d_])\w(?:[\w.]{0,30}\w)?)",
    # With no @, a word is a handle only if it is spelled like none other.
    rf"\b(?:{_SERVICE})\b[^\n.!?]{{0,20}}?[ :]"
    rf"([^\W\d_]{{2,30}}(?:[_#\d]|\.(?!{_DOMAIN}\b)(?-i:[a-z]))(?:[\w.]{{0,30}}\w)?)",
)
_MONTH, _DAY = r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_IDENTITIES = (
    r"(?:\d\d)?\d\d(?:-\d\d-\d\d[- ]|\d{4}[-–+]|\d{4} [-–] )(?:\d{4}|[A-Z]\d{3}|[xX*]{4})",  # Swedish
    r"(?!0\d{1,4}-)(?!\d{1,7}00[-–]\d{1,3}00\b)\d{5,9}[-–]\d{3,5}",  # the same, mistyped
    rf"(?:19|20)?\d\d{_MONTH}{_DAY} ?\d{{4}}(?<!0000)(?<!\b07\d{{8}})",
    r"\d{3}-\d\d-\d{4}",  # American
    r"(?i:[a-z]{2}) ?\d\d ?\d\d ?\d\d ?[A-D]",  # British
    r"\d\d ?\d{6} ?[A-Z] ?\d{3}",  # German, for pensions
    r"[A-Z]{1,3}\d{7,12}|[CFGHJKLMNPRTVWXYZ](?=(?:[A-Z]{0,3}\d){4})[A-Z\d]{8,9}",  # passports and cards
)
_IBAN = r"\b(?:[A-Z]{2}|se|de|gb)\d\d(?: ?[A-Z]{4})?(?: ?\d){10,30}\b"
_FORMS = [
    (kind, re.compile(pattern, flags))
    for kind, pattern, flags in (
        ("email", _EMAIL, re.IGNORECASE),
        ("link", _LINK, re.IGNORECASE),
        *(("handle", handle, re.IGNORECASE) for handle in _HANDLES),
        ("account", _IBAN, 0),
        ("identity", rf"(?<![\w+/-])(?:{'|'.join(_IDENTITIES)})(?![\w-]|{_GAP}?(?:{_UNIT}))", 0),
        *(("address", postcode, 0) for postcode in _LONE_POSTCODES),
    )
]
_HOUR = r"(?:[01]?\d|2[0-4])[.:][0-5]\d"
_DATE_OR_TIME = re.compile(
    rf"(?<![\d+])(?<!\d[./-])(?:(?:19|20)\d\d[./-]{_MONTH}[./-]{_DAY}|{_HOUR} ?[-–] ?{_HOUR}|\d\d?:\d\d(?::\d\d)?"
    r"|(?:[0-3]?\d([./-])[0-3]?\d\1(?:(?:19|20)?\d\d)[-–]?){1,2})(?!\d|[./-]\d)"
)
_DIGITS = re.compile(r"(?<![\w$€£])(?<!\d[.,])\+?\(?\d(?:(?:\)?[ \xa0]?[/–-]?[ \xa0]?\(?|\.)\d){5,24}(?!\w|,\d)")
_AMOUNT = re.compile(r"[1-9]\d{0,2}(?:([ .\xa0])\d{3}(?:\1\d{3}){0,2}(?:\.\d\d)?)?|\d+\.\d+|[1-9]\d*000")
_AMOUNT_FOLLOWS = re.compile(rf"{_GAP}?(?:{_UNIT})")
_YEARS = re.compile(r"(?:(?:1\d|20)\d\d(?:\D{1,3}|$)){2,}")
_CUES = [
    (kind, re.compile(rf"(?:{words})[^\d\n!?]{{0,25}}$", re.IGNORECASE))
    for kind, words in (
        ("account", r"konto|account|giro|clearing|\bcard|kort|karte|\bblz|sort code"),
        ("identity", r"person-?n|samordn|\bpass(?:port|n|\b)|ausweis|steuer|versicher|social sec|\bssn|\bid\b"),
        ("phone", r"\btel|phone|mobil|handy|swish|whatsapp|\bring|\bcall|\b(?:an)?ruf|\b(?:mitt|meine|my) num"),
    )
]
_AMERICAN_PHONE = re.compile(r"(?:1[ -])?\(?\d{3}(?:\) ?|[-. ])\d{3}[-. ]\d{4}")
_MAY_HOLD_ANY = re.compile(rf"[\d@/]|www\.|[(\[]at|snabel|{_MAIL_HOSTS}|{_SERVICE}|{_SWEDISH_STREET}", re.IGNORECASE)


def contacts_in(text: str) -> list[Span]:
    if not _MAY_HOLD_ANY.search(text):
        return []
    return without_overlaps([*_by_form(text), *_addresses(text), *_numbers(text)])


def _by_form(text: str) -> Iterator[Span]:
    for kind, form in _FORMS:
        for found in form.finditer(text):
            if kind != "link" or _may_be_personal(found[0].lower()):
                yield Span(*found.span(found.lastindex or 0), kind)


def _may_be_personal(link: str) -> bool:
    """A site's front page is so only if it is named after someone."""
    if not (front := _FRONT_PAGE.fullmatch(link)):
        return not _WIKIPEDIA.match(link)
    site = front[1]
    return "blog" in site or any(site[:length] in people() for length in range(4, len(site) + 1))


def _addresses(text: str) -> Iterator[Span]:
    for street in _STREET.finditer(text):
        yield Span(*street.span(), "address")
        if postcode := _POSTCODE.match(text, street.end()):
            yield Span(*postcode.span(1), "address")


def _numbers(text: str) -> Iterator[Span]:
    """Runs of digits, in what is left once dates, times and the numbers with a form of their own are blotted out."""
    for form in (*(form for _, form in _FORMS), _DATE_OR_TIME):
        text = form.sub(lambda found: "\n" * len(found[0]), text)
    for run in _DIGITS.finditer(text):
        if kind := _kind_of(run):
            yield Span(run.start() + (run[0][0] == "(" and ")" not in run[0]), run.end(), kind)


def _kind_of(run: re.Match[str]) -> str | None:
    number, digits = run[0], re.sub(r"\D", "", run[0])
    is_dialled = number.lstrip("(")[0] in "+0" and len(digits) > 6 and not number.startswith("0.")
    if _AMOUNT_FOLLOWS.match(run.string, run.end()) and not is_dialled:
        return None
    cued = next((kind for kind, cue in _CUES if cue.search(run.string, max(0, run.start() - 40), run.start())), None)
    if is_dialled or _AMERICAN_PHONE.fullmatch(number):
        return cued or "phone"
    is_amount = all(map(_AMOUNT.fullmatch, re.split(r" ?[-–] ?", number)))
    if _YEARS.fullmatch(number) or (is_amount and (not cued or digits.endswith("00"))):
        return None
    is_a_list = not re.search(r"\d{3}", number)
    return cued or (None if is_a_list or len(digits) < 9 else "account" if len(digits) > 12 else "identity")
