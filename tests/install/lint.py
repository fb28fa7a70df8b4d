"""Runs pgspot on an extension script: python3 lint.py SCRIPT [PGSPOT OPTION]...

Four things that pgspot cannot parse are put in words that it can:

- A body written the SQL standard's way (RETURN ... or BEGIN ATOMIC). Postgres resolves its names
  once, while the script runs, so it is shown as a statement of the script itself.
- A PL/pgSQL variable of one of our row types. Without a catalogue the parser takes it for a scalar
  and refuses assignments to its fields, so it is shown as a record.
- A parameter that is an array of such rows. The parser takes it for a record and refuses it in
  an INTO list, so it is shown as an array of text.
- RETURN NEXT with an expression, which is shown as a PERFORM of it.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from pglast import ast, parse_sql, split
from pglast.stream import RawStream

ROW_VARIABLE: re.Pattern[str] = re.compile(r"^( +\w+) attendrix\w*\.\w+(?=;| :=)", re.MULTILINE)
OUT_ROWS: re.Pattern[str] = re.compile(r"((?:\bOUT |\(|, )\w+) attendrix\w*\.\w+(?=\[\][,)\n])")
RETURN_NEXT: re.Pattern[str] = re.compile(r"\bRETURN NEXT(?= )")


def option(name: str, value: ast.Node | tuple[ast.Node, ...]) -> ast.DefElem:
    return ast.DefElem(defname=name, arg=value)


def readable(statement: ast.Node, written: str) -> Iterator[str]:
    if not isinstance(statement, ast.CreateFunctionStmt) or statement.sql_body is None:
        yield written
        return
    body = statement.sql_body
    # The head stays, so that OR REPLACE and SECURITY DEFINER are still judged.
    statement.sql_body = None
    statement.options = (
        *(kept for kept in statement.options or () if kept.defname != "language"),
        option("language", ast.String("internal")),
        option("as", (ast.String("bound"),)),
    )
    yield RawStream()(statement)
    for part in [body] if isinstance(body, ast.ReturnStmt) else body[0] or ():
        if isinstance(part, ast.ReturnStmt):
            yield f"SELECT {RawStream()(part.returnval)}"
        else:
            yield RawStream()(part)


def main(path: str, *options: str) -> int:
    source = Path(path).read_text(encoding="utf-8")
    source = OUT_ROWS.sub(r"\1 text", ROW_VARIABLE.sub(r"\1 record", source))
    source = RETURN_NEXT.sub("PERFORM", source)
    statements = zip(parse_sql(source), split(source), strict=True)
    script = "".join(f"{text};\n" for raw, own in statements for text in readable(raw.stmt, own))
    command = ["pgspot", *options]
    return subprocess.run(command, input=script, encoding="utf-8", check=False).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
