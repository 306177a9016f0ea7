"""Our spelling for what R, Stata and statsmodels write another way."""

import re

_BY_FUNCTION = {
    ("ln",): "Write log(x).",
    ("pow", "power", "square"): "Write a power as x^2.",
    ("Q",): "Put such a name between `backticks`.",
    ("relevel", "ordered", "Treatment"): 'Choose a base level as in C(g, base="north").',
    ("as.numeric", "as.integer", "float", "int"): "A column of numbers needs no conversion.",
    ("standardize", "zscore", "std"): "Write scale(x).",
    ("mean", "sd"): "Write center(x) or scale(x).",
    (
        "cr",
        "cc",
        "s",
        "te",
        "rcs",
        "mkspline",
        "pspline",
        "lo",
    ): "Write ns(x, df=4) or bs(x, df=5).",
    ("ifelse", "where", "cond", "if_else"): "Write a condition as I(x > 3), which is 1 or 0.",
    ("cut", "inrange", "between"): "Write ranges as I(x > 3 & x <= 5).",
    ("pmax", "pmin", "max", "min", "maximum", "minimum"): "Write a hinge as I((x - 3) * (x > 3)).",
    ("inlist", "isin", "c"): 'Write a choice as g == "a" | g == "b".',
    ("interaction",): "Cross categories as a:b.",
    ("i",): "Write a category as C(g), and an event study as treated:C(year, ref=2000).",
    ("cbind",): "Fit one target at a time.",
    ("months", "dow", "wday", "weekdays", "dayofweek"): "Write month(d) or weekday(d).",
    (
        "is.na",
        "isna",
        "notna",
        "isnull",
        "missing",
    ): "Rows with a missing value are left out anyway.",
    ("l", "L", "shift"): "Write lag(x, 1).",
    ("f", "F", "lead"): "Write a lead as lag(x, -1).",
    ("d", "D"): "Write diff(x).",
    ("fe", "absorb"): "Absorb factors after a bar, as in y ~ x | firm + year.",
    ("atan",): "Write arctan(x).",
    ("ceiling",): "Write ceil(x).",
    ("cluster",): "Clusters go in the cluster option.",
}
_BY_PATTERN = {
    r"##": "Write a##b as a * b.",
    r"#": "Write a#b as a:b.",
    r"%in%\s*c\(|\bin\s*[\[(]": 'Write a choice as g == "a" | g == "b".',
    r"%in%": "Write b %in% a as a:b, or nest them as a / b.",
    r"\[\s*[afpi]?w(eight)?\s*=": "Weights go in the weights option.",
    r"\sif\s": "A condition goes in the where option.",
    r",\s*(robust|vce)": 'For robust errors, add cov="HC1" or cluster=.',
    r"\w\$\w|\w\[['\"]": "Name a column by itself, without its table.",
    r"\|.*\w\s*\[": "A slope for each level is a term, as in y ~ x:C(firm) | firm.",
    r"[(\[][^()]*\w\s*~": "Instruments go last, with no brackets: y ~ x | d ~ z.",
    r"(Entity|Time)Effects": "Absorb factors after a bar, as in y ~ x | firm + year.",
    r"\bcontr\.(?!treatment)|\b(Sum|Helmert|Diff|Poly)\b": 'Use treatment coding: C(g, base="a").',
    r"~[^()]*[<>=]=?": "Put a comparison inside I(...), as in I(x > 3).",
    r"^[^~]*[^<>=!]=[^=]": "Write == to compare.",
}
_STATA_PREFIX = re.compile(r"(?P<prefix>c|i|ib?\d+|[LDF]\d*)\.(?P<name>.+)")


def function_hint(name: str) -> str:
    bare = re.sub(r"^(np|numpy|math|pd)\.", "", name)
    return next((hint for names, hint in _BY_FUNCTION.items() if bare in names), "")


def syntax_hint(formula: str) -> str:
    outside = re.sub(r"`[^`]*`", "name", formula)
    return next((hint for pattern, hint in _BY_PATTERN.items() if re.search(pattern, outside)), "")


def stata_hint(name: str) -> tuple[str, str] | None:
    """For a name such as i.region: (the column that it would mean, what to write)."""
    if not (match := _STATA_PREFIX.fullmatch(name)):
        return None
    prefix, column = match.groups()
    base = prefix.lstrip("ib")
    if prefix == "c":
        return column, f"Write {column}."
    if prefix[0] == "D":
        times = min(int(prefix[1:] or 1), 9)
        return column, f"Write {'diff(' * times}{column}{')' * times}."
    if prefix[0] != "i":
        return column, f"Write lag({column}, {'-' * (prefix[0] == 'F')}{prefix[1:] or 1})."
    return column, f"Write C({column}, base={base})." if base else f"Write C({column})."
