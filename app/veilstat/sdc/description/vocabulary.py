"""What a column's name or label suggests. Patterns match whole words, in lower case."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Self

from veilstat.core.description import KnownColumns

_ID = r"(id|uid|key|no|nr|num|number|serial|code|identifier)"
_PERSON = (
    r"(person|patient|user|customer|client|respondent|student|pupil|employee|member|subject"
    r"|participant|individual|resident|taxpayer|mother|father|spouse|child|head|contact)"
)


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^| )(?:{pattern})(?: |$)")


PERSONAL_NAME = _words(
    rf"(first|last|given|family|middle|maiden|full|fore|sur|nick|{_PERSON}( s)?) ?names?|[fl]name"
    rf"|names? of (the )?(household )?{_PERSON}|(vor|nach|familien)name|prenom|apellidos?"
    r"|cognome|sobrenome|(voor|achter)naam|^(name|nom|nome|naam)$"
)
PERSONAL_DETAIL = _words(
    r"e ?mail|(tele)?phone|tel|mobile|address|adresse|street|strasse|ssn|social security|passport"
    rf"|iban|(national|tax|insurance|nhs|account|card|licen[cs]e|{_PERSON}) ?{_ID}"
    r"|^(id|pid|uid|uuid|guid|nin)$"
)
SERIAL = _words(rf"({_ID}|pin|account)( \d+)?$")
# Whoever, or whatever they carry or drive, has many rows in a table of events.
TRACKED_ID = _words(
    rf"^({_PERSON}|subscriber|driver|rider|device|vehicle|taxi|trip|track|trajectory) ?{_ID}$"
    r"|^(user|person|customer|subscriber|imsi|imei|msisdn)$"
)
HOUSEHOLD = _words(rf"(household|hh|hhold|family|dwelling) ?{_ID}|hid|idhh|^(household|hh)$")
WEIGHT = _words(r"(sampl(e|ing)|survey|design|person|household|hh)? ?weights?|\w*wgt\w*|wt|^w$")
POSTCODE = _words(r"zip ?(code)?|post(al)? ?code|plz")
SEX = _words(r"sex|gender|geschlecht|sexe|sexo")
KNOWN_TO_OTHERS = _words(
    r"age|born|birth\w*|dob|yob|sex|gender|zip ?(code)?|post(al)? ?code|plz|region|state|province"
    r"|district|county|municipality|city|town|village|urban|rural|marital|\w*civil|race"
    r"|ethnic\w*|nationality|citizenship|country|education|occupation|job|relation(ship)?"
    r"|(household|hh?) ?size"
)
SENSITIVE = _words(
    r"diagnos[ie]s|disease|illness|hiv|disability|religion|orientation|conviction|income|salary"
    r"|wages?|earnings|savings|debts?|wealth"
)
CODE = _words(r"id|code|region|district|municipality|isco|isic|nace|icd|occupation|industry")
_AMOUNT = (
    r"count|number of|years|months|weeks|days|hours|minutes|score|amount|income|salary|wages?"
    r"|price|costs?|bills?|expen\w*|spent|total|calls|visits"
)
AMOUNT = _words(_AMOUNT)
QUANTITY = _words(rf"{_AMOUNT}|age|(hh?)?size|num|^n|year|height|weights?|children|rooms")

# Common in many countries, and seldom the names of colours, trades or places.
COMMON_NAMES = frozenset(
    """
    aisha ahmed ahmad alexander ali amina ana andrea andreas andrew anna anne antonio barbara ben
    carlos carmen catherine chen christian christine christopher clara daniel david dmitri elena
    elisabeth elizabeth emily emma eva fatima felix francesco francisco franz george giovanni
    giuseppe hannah hans hassan helen ibrahim irina ivan jacob james jan jane jean jennifer jessica
    joao john jonas jose josef joseph juan julia karen karl laura lea lena leon linda lisa luca
    lucas luis lukas manuel marco margaret maria marie mark marta martin mary matthew max mehmet
    mia michael miguel mohamed mohammed muhammad natalia nina noah olga oliver olivia omar pablo
    patricia paul pedro peter pierre priya rahul richard robert rosa sara sarah sergei simon sofia
    sophie stefan susan thomas tom wei william yuki yusuf
    anderson bauer becker bernard davies davis dubois evans fernandez ferrari fischer garcia
    gonzalez gruber hansen hernandez hoffmann huber ivanov jansen jensen johnson jones khan kim
    kowalski kumar lee li liu lopez martinez mayer meyer moore mueller muller nguyen novak nowak
    patel perez rodriguez rossi sanchez santos sato schmidt schneider schulz sharma silva singh
    smith steiner suzuki taylor thompson wagner wang weber williams wilson yilmaz zhang
    """.split()  # noqa: SIM905 - a list would take a line for each
)


def as_words(text: str) -> str:
    """`prénom`, `HH_Id` and `netIncome2` become `prenom`, `hh id` and `net income 2`."""
    bare = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare).casefold()
    return " ".join(re.findall(r"[^\W\d_]+|\d+", parted))


@dataclass(frozen=True)
class Wording:
    """A column's name and label."""

    texts: tuple[str, ...]

    @classmethod
    def of(cls, name: str, known: KnownColumns) -> Self:
        return cls(tuple(as_words(text) for text in (name, known.labels_of(name).label) if text))

    def says(self, pattern: re.Pattern[str]) -> bool:
        return any(pattern.search(text) for text in self.texts)
