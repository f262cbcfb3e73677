"""For Schemathesis: names things that exist, so that requests get further than a 404."""

import random

import schemathesis

PEOPLE = ["age", "sex", "region", "work", "income", "person", "card", "retired", "born"]
COLUMN_FIELDS = {
    *("column", "columns", "quasi_identifiers", "sensitive", "keep", "categorical", "within"),
    *("weight", "released_weight", "household", "stratum", "privacy_unit", "group_by"),
}
FIXED = {
    "dataset": "people",
    "released": "people",
    "latitude": "latitude",
    "longitude": "longitude",
}
COLLECTIONS = ["os", "apps", "home", "places"]
NEEDED = ["people", "visits", "analyst", *COLLECTIONS]

dice = random.Random(0)


def with_real_names(value, columns, field=None):
    if isinstance(value, dict):
        return {key: with_real_names(item, columns, key) for key, item in value.items()}
    if isinstance(value, list):
        return [with_real_names(item, columns, field) for item in value]
    if isinstance(value, str):
        return dice.choice(columns) if field in COLUMN_FIELDS else FIXED.get(field, value)
    return value


@schemathesis.hook
def before_call(context, case, kwargs):
    """One request in five is left as it is. None may take away what the others need."""
    route, named = case.operation.path, (case.path_parameters or {}).get("name")
    is_deletion = case.operation.method.upper() == "DELETE"
    if named == "admin" or (is_deletion and route.endswith("{name}") and named in NEEDED):
        case.path_parameters["name"] = "nobody"
    if is_deletion or dice.random() < 0.2:
        return
    is_spatial = "/heatmaps" in route or "/tracks" in route
    if "/datasets/{name}" in route:
        case.path_parameters["name"] = "visits" if is_spatial else "people"
    elif "/collections/{name}" in route:
        case.path_parameters["name"] = dice.choice(COLLECTIONS)
    if "{client}" in route:
        case.path_parameters["client"] = "analyst"
    if case.media_type == "application/json":
        case.body = with_real_names(case.body, ["time"] if is_spatial else PEOPLE)
