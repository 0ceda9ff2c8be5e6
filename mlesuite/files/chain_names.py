"""What the columns of an option chain are called. The rules are the same for files and frames."""

import re
from collections.abc import Hashable, Sequence

_SPELLINGS = {
    "strike": "strike strikeprice strikes exerciseprice",
    "expiry": "expiry expiration expirationdate expirydate expiredate exdate expdate exp expires maturitydate",
    "type": "type optiontype cpflag cp callput putcall right side kind",
    "bid": "bid bidprice bestbid",
    "ask": "ask askprice bestask offer bestoffer",
    "price": "price mid midprice mark settle settlement lastprice lastsale last ltp close",
    "volume": "volume vol",
    "symbol": "contractsymbol optionsymbol contractname contract symbol option",
    "root": "root underlyingsymbol ticker",
    "date": "date quotedate datadate asof quotedatetime quotetime timestamp",
    "last_trade": "lasttradedate lasttradetime lasttrade lastdate",
    "spot": "spot spotprice underlyingprice underlyinglast stockprice underlying",
    "forward": "forward",
    "rate": "rate",
    "dividend": "dividend dividendyield",
}
ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings.split()}
"""The role of each spelling. Of two columns with one role, the earlier spelling counts."""

_LEG = re.compile(r"(?P<side>call|put|c|p)s?(?P<rest>.*)"), re.compile(r"(?P<rest>.+?)(?P<side>call|put)s?")
_OF_A_LEG = ("bid", "ask", "price", "volume", "symbol", "last_trade")


def spelling_of(label: Hashable) -> str:
    """`"Last Trade Date (EDT)"` as `"lasttradedate"`."""
    text = " ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    return re.sub(r"\(.*\)|[\W_]", "", text.lower())


def split_name(label: Hashable) -> tuple[str, int]:
    """A column's spelling, and 1 if it is that of the calls, -1 if of the puts, or 0 if of the whole row."""
    spelling = spelling_of(label)
    if spelling in ("calls", "puts"):
        return "symbol", 1 if spelling == "calls" else -1
    for pattern in () if spelling in ROLES else _LEG:
        if (found := pattern.fullmatch(spelling)) and ROLES.get(found["rest"]) in _OF_A_LEG:
            return found["rest"], 1 if found["side"][0] == "c" else -1
    return spelling, 0


def role_of(label: Hashable) -> str | None:
    return ROLES.get(split_name(label)[0])


def is_side_by_side(labels: Sequence[Hashable]) -> bool:
    """Whether this is CBOE's header: `Calls` and its columns, then `Puts` and the same names again."""
    return {"calls", "puts", "bid"} <= set(map(spelling_of, labels))


def with_sides[T: Hashable](labels: Sequence[T]) -> list[T | str]:
    """CBOE's repeated names as `Call Bid` and `Put Bid`. pandas reads the second as `Bid.1`."""
    if not is_side_by_side(labels):
        return list(labels)
    named: list[T | str] = []
    side = ""
    for label in labels:
        spelling = spelling_of(label)
        side = {"calls": "Call", "puts": "Put"}.get(spelling, side)
        shared = spelling in ("", "calls", "puts") or ROLES.get(spelling) not in (None, *_OF_A_LEG)
        named.append(label if shared or not side else f"{side} {str(label).removesuffix('.1')}")
    return named


def is_chain(labels: Sequence[Hashable]) -> bool:
    """Whether these are the columns of options with their prices, which the models cannot take as they are."""
    roles = set(map(role_of, labels))
    named = "symbol" in roles or {"strike", "expiry"} <= roles or {"strike", "type"} <= roles
    priced = "bid" in roles or "price" in roles
    contracts = "strike" in roles or is_side_by_side(labels) or "calls" in map(spelling_of, labels)
    return named and priced and contracts and not has_volatilities(labels)


def has_volatilities(labels: Sequence[Hashable]) -> bool:
    """Whether these are the columns that the models take."""
    return {"maturity", "strike", "impliedvol"} <= set(map(spelling_of, labels))
