"""An OpenAPI document as a set of facts, so that two can be compared whatever they call their components."""


def facts(document):
    return {
        f"{method.upper()} {path} {fact}"
        for path, item in document["paths"].items()
        for method, operation in item.items()
        for fact in _operation(document, operation)
    }


def _operation(document, operation):
    yield f"is called {operation['operationId']}"
    for parameter in operation.get("parameters", ()):
        place = f"{parameter['in']} {parameter['name']}"
        yield from _fields(document, parameter["schema"], place)
        if parameter.get("required"):
            yield f"{place} is required"
    for media_type, body in operation.get("requestBody", {}).get("content", {}).items():
        yield f"takes {media_type}"
        yield from _fields(document, body["schema"], "request ")
    for status, response in operation["responses"].items():
        yield f"answers {status}"
        for media_type, body in response.get("content", {}).items():
            yield f"answers {status} as {media_type}"
            yield from _fields(document, body["schema"], f"response {status} ")


def _fields(document, schema, place, inside=()):
    if not isinstance(schema, dict):
        return
    if reference := schema.get("$ref"):
        if reference not in inside:
            target = document["components"]["schemas"][reference.rpartition("/")[2]]
            yield from _fields(document, target, place, (*inside, reference))
        return
    yield place.strip()
    kinds = schema.get("type", [])
    yield from (f"{place} has type {kind}" for kind in ([kinds] if isinstance(kinds, str) else kinds))
    yield from (f"{place} may be {value}" for value in schema.get("enum", ()))
    if place.startswith("request"):
        yield from (f"{place}.{name} is required" for name in schema.get("required", ()))
    for name, field in schema.get("properties", {}).items():
        yield from _fields(document, field, f"{place}.{name}", inside)
    yield from _fields(document, schema.get("items"), f"{place}[]", inside)
    if schema.get("additionalProperties"):
        yield from _fields(document, schema["additionalProperties"], f"{place}.*", inside)
    for part in (*schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _fields(document, part, place, inside)
