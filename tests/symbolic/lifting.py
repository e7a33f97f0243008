"""Turns a plain request into a symbolic one with the same hints, and puts sizes back."""

import itertools
import math
import re

FUNCTIONS = {"Max": max, "Min": min, "__builtins__": {}}


def value_of(expression, values):
    return eval(expression, FUNCTIONS, values)


def substituted(value, values):
    if isinstance(value, dict) and "symbol" in value:
        return value_of(value["symbol"], values)
    if isinstance(value, dict):
        return {
            k: substituted(v, values) for k, v in value.items() if k not in ("symbols", "guards")
        }
    return [substituted(v, values) for v in value] if isinstance(value, list) else value


def tensors_in(value):
    if isinstance(value, dict) and "stride" in value and "dtype" in value:
        return [value]
    items = value.values() if isinstance(value, dict) else value
    return [t for v in items for t in tensors_in(v)] if isinstance(value, dict | list) else []


def extent(expression):
    is_plain = "s" not in expression
    return value_of(expression, {}) if is_plain else {"symbol": expression}


class Lifting:
    def __init__(self, draw, request):
        self.draw, self.symbols, self.lifted = draw, {}, {}
        self.tensors = tensors_in(request)
        sizes = sorted({n for tensor in self.tensors for n in tensor["size"] if n > 1})
        chosen = draw.sample(sizes, min(len(sizes), draw.choice((1, 1, 2, 3))))
        self.expressions = {size: self.new_expression(size) for size in chosen}

    def new_expression(self, size):
        forms = [("{}", size)] * 4 + [("({} + 1)", size - 1), ("({} - 1)", size + 1)]
        forms += [("({}//2)", 2 * size + self.draw.randrange(2)), ("Max(1, {})", size)]
        form, hint = self.draw.choice(forms + [("2*{}", size // 2)] * (size % 2 == 0))
        name = f"s{len(self.symbols)}"
        self.symbols[name] = {"hint": hint, "min": self.draw.choice((0, min(hint, 2)))}
        return form.format(name)

    def size_text(self, size):
        if size in self.expressions and len(self.symbols) < 4 and self.draw.chance(0.03):
            return self.new_expression(size)  # which may need a guard of equality
        return self.expressions.get(size, str(size))

    def tensor(self, tensor):
        size, stride = tensor["size"], tensor["stride"]
        sizes, strides = list(map(self.size_text, size)), list(map(str, stride))
        reach, text = 1, "1"
        for d in sorted(range(len(size)), key=lambda d: (stride[d], size[d])):
            if stride[d] >= reach and size[d]:
                times, gap = divmod(stride[d], reach)
                strides[d] = f"({times}*{text} + {gap})"
                reach, text = stride[d] * size[d], f"{strides[d]}*{sizes[d]}"
        return tensor | {"size": list(map(extent, sizes)), "stride": list(map(extent, strides))}

    def integer(self, number):
        """As a product of neighbouring sizes if it is one, so that views keep fitting."""
        size = self.tensors[0]["size"]
        for first, end in itertools.combinations(range(len(size) + 1), 2):
            if number > 1 and math.prod(size[first:end]) == number:
                return extent("*".join(self.expressions.get(n, str(n)) for n in size[first:end]))
        for whole, expression in self.expressions.items():
            if 1 < number < whole and whole % number == 0 and self.draw.chance():
                return extent(f"{expression}//{whole // number}")
        return extent(self.expressions.get(number, str(number)))

    def value(self, value, is_size):
        if isinstance(value, list):
            return [self.value(item, is_size) for item in value]
        if isinstance(value, dict) and "stride" in value and "dtype" in value:
            key = value.get("id", id(value))
            return self.lifted.get(key) or self.lifted.setdefault(key, self.tensor(value))
        return self.integer(value) if is_size and type(value) is int else value


def lifted(draw, op, request):
    lifting = Lifting(draw, request)
    sizes = ["other", *re.findall(r"SymInt\S* (\w+)", str(op._schema))]
    is_size = {p.name: p.name in sizes for p in op._schema.arguments}
    args = zip(request["args"], is_size.values(), strict=False)
    return request | {
        "args": [lifting.value(*pair) for pair in args],
        "kwargs": {k: lifting.value(v, is_size[k]) for k, v in request.get("kwargs", {}).items()},
        "symbols": lifting.symbols,
    }


def hints_of(request):
    return {name: symbol["hint"] for name, symbol in request["symbols"].items()}


def draw_values(draw, request, guards, count):
    """Up to `count` sets of values that the guards allow, besides the hints. Most are small, since
    that is where sizes meet 1, each other and the mesh's."""
    hints, found = hints_of(request), []

    def holds(values):
        try:
            return all(value_of(guard, values) for guard in guards)
        except ZeroDivisionError:
            return False

    for _ in range(40):
        values = {}
        for name, symbol in request["symbols"].items():
            near = (symbol["hint"], symbol["hint"] * draw.randint(2, 3), *values.values())
            values[name] = max(symbol["min"], draw.choice((*near, *draw.sample(range(14), 3))))
        if values != hints and values not in found and len(found) < count and holds(values):
            found.append(values)
    return found
