"""The part of a user's file that one function in it can reach. In doubt, a statement is kept."""

import ast

# With these, code can reach a name that it does not spell out.
_DYNAMIC = {
    "globals",
    "vars",
    "eval",
    "exec",
    "sys.modules",
    "__subclasses__",
    "__init_subclass__",
    "metaclass",
}


def reached_from(tree: ast.Module, name: str, plugins: set[str]) -> ast.Module:
    """The file less the definitions, constants and imports that neither `name` nor a statement that acts uses."""
    statements = [part for statement in tree.body for part in _one_name_each(statement)]
    used = _mentioned(tree)
    if used & _DYNAMIC:
        return tree
    optional = {
        statement: bound for statement in statements if (bound := _only_binds(statement, plugins, used))
    }
    wanted, pending = set(), [name, *(n for s in statements if s not in optional for n in _mentioned(s))]
    while pending:
        if (word := pending.pop()) not in wanted:
            wanted.add(word)
            pending += [
                n for statement, bound in optional.items() if bound == word for n in _mentioned(statement)
            ]
    return ast.Module([each for each in statements if each not in optional or optional[each] in wanted], [])


def _one_name_each(statement: ast.stmt) -> list[ast.stmt]:
    match statement:
        case ast.Import(names):
            return [ast.Import([alias]) for alias in names]
        case ast.ImportFrom(module, names, level):
            return [ast.ImportFrom(module, [alias], level) for alias in names]
    return [statement]


def _only_binds(statement: ast.stmt, plugins: set[str], used: set[str]) -> str | None:
    """The name that a statement defines, if running it does nothing else."""
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            decorators = {ast.unparse(each).partition("(")[0] for each in statement.decorator_list}
            harmless = decorators <= {"dataclass", "dataclasses.dataclass"}
            return name if harmless or (name in plugins and len(decorators) == 1) else None
        case ast.Import(names=[alias]) | ast.ImportFrom(names=[alias]):
            # An import that nothing mentions is there for its effect.
            bound = alias.asname or alias.name.partition(".")[0]
            return bound if bound in used else None
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            return (
                None if any(isinstance(node, ast.Call | ast.NamedExpr) for node in ast.walk(value)) else name
            )
    return None


def _mentioned(tree: ast.AST) -> set[str]:
    words = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(word):
                words.add(word)
            case ast.Attribute(ast.Name("sys"), "modules"):
                words.add("sys.modules")
            case (
                ast.Attribute(attr="__subclasses__" as word)
                | ast.FunctionDef(name="__init_subclass__" as word)
                | ast.keyword("metaclass" as word)
            ):
                words.add(word)
    return words
