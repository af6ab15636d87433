"""Random tables read back the same from every format, encoding and dialect, and damaged ones never crash."""

import csv
import gzip
import io
import json
import os
from contextlib import suppress
from html import escape
from unittest.mock import patch

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cefrflow.errors import InputError
from cefrflow.sources import grid
from cefrflow.sources.formats import delimited, json_stream, records
from support import files
from support.files import outcomes, read, zipped

EXAMPLES = int(os.environ.get("CEFRFLOW_EXAMPLES", 150))
PHRASES = [
    "Jag bor här på ön.",
    "Vi läser böcker på söndag.",
    "Schöne Grüße aus München!",
    "Hon är snäll och går på kör.",
]
ODDITIES = [
    '"Hej", sa hon.',
    "ja, nej; kanske | aldrig",
    "2 < 3 & 5 > 4",
    "NA",
    "'x'",
    "\\n",
    "007",
    '""',
    "\nKram, Eva",
]
texts = st.builds(
    lambda before, phrase, after: " ".join([*before, phrase, *after]).replace(" \n", "\n").strip(),
    st.lists(st.sampled_from(ODDITIES), max_size=2),
    st.sampled_from(PHRASES),
    st.lists(st.sampled_from(ODDITIES + PHRASES), max_size=3),
)


@st.composite
def tables(draw):
    names = draw(st.permutations(["text", "elev", "nr"]))
    rows = [
        {"text": text, "elev": f"Elev {at}", "nr": f"0{at}"}
        for at, text in enumerate(draw(st.lists(texts, min_size=2, max_size=9)))
    ]
    return pd.DataFrame(rows)[names]


@st.composite
def saved(draw, table):
    """Its name and bytes."""
    above = draw(st.sampled_from([[], [["Svar, vecka 3"], []], [["Klass 7", "", ""]] * 3]))
    rows = [
        *above,
        [draw(st.sampled_from([name, name.upper(), f" {name.title()}"])) for name in table],
        *table.values.tolist(),
    ]
    rows.insert(draw(st.integers(0, len(rows))), [])
    kind = draw(st.sampled_from(["csv", "tsv", "txt", "json", "jsonl", "html", "xlsx", "xls", "ods", "parquet"]))
    if kind in ("csv", "tsv", "txt"):
        dialect = {"delimiter": st.sampled_from(",;\t|"), "lineterminator": st.sampled_from(["\r\n", "\n"])}
        dialect["quoting"] = st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(buffer := io.StringIO(), **draw(st.fixed_dictionaries(dialect))).writerows(rows)
        data = buffer.getvalue()
    elif kind == "json":
        orient = draw(st.sampled_from(["columns", "index", "split", "table", "records", "list"]))
        data = (
            json.dumps(table.to_dict("list"))
            if orient == "list"
            else table.to_json(orient=orient, force_ascii=False, indent=draw(st.sampled_from([0, 2])))
        )
    elif kind == "jsonl":
        data = table.to_json(orient="records", lines=True, force_ascii=draw(st.booleans()))
    elif kind == "html":
        data = "<table>" + "".join(
            "<tr>" + "".join(f"<td>{escape(cell)}".replace("\n", "<br>") for cell in row) for row in rows
        )
    else:
        writers = {"xlsx": lambda rows: files.workbook(a=rows), "xls": files.old_workbook, "ods": files.open_sheet}
        data = writers[kind](rows) if kind in writers else table.to_parquet()
    if isinstance(data, str):
        data = data.encode(
            draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252", "mac-roman", "cp850"]))
        )
    packed = [(f"a.{kind}", data), (f"a.{kind}.gz", gzip.compress(data)), ("a.zip", zipped({f"b/a.{kind}": data}))]
    return draw(st.sampled_from(packed))


@settings(max_examples=EXAMPLES)
@given(st.data(), tables(), st.sampled_from([1, 7, 10_000]))
@pytest.mark.slow
def test_a_table_reads_back_the_same_however_it_was_saved_and_cut_into_batches(data, table, batch):
    name, content = data.draw(saved(table))
    with (
        patch.multiple(grid, BATCH_BYTES=batch, _CHUNK_ROWS=max(batch, 5)),
        patch.object(records, "BATCH_BYTES", batch),
        patch.object(json_stream, "_PIECE", batch),
        patch.object(delimited, "_PIECE_CHARACTERS", batch),
    ):
        assert outcomes(name, content) == list(table["text"])
        assert read(name, content, "id", id="nr") == list(table["nr"])


@settings(max_examples=EXAMPLES)
@given(
    st.data(), tables(), st.lists(st.tuples(st.integers(0, 999), st.binary(max_size=3), st.integers(0, 3)), max_size=3)
)
def test_a_damaged_file_is_read_or_refused(data, table, harms):
    name, content = data.draw(saved(table).filter(lambda file: ".xls" not in file[0] and "zip" not in file[0]))
    for place, inserted, removed in harms:
        start = len(content) * place // 1000
        content = content[:start] + inserted + content[start + removed :]
    with suppress(InputError):
        assert not any("\ufffd" in outcome for outcome in outcomes(name, content))
