"""Writes a dataset's Parquet files. Equal rows give equal bytes, and a file is named after its bytes."""

from datetime import date
from hashlib import file_digest
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cefrflow.publishing.manifest import NO_VALUE, SHUFFLED, DataFile, data_folder

# The Hub's viewer reads a whole row group, and fails above 300 MB.
_ROWS_PER_GROUP = 1000


def write_part(
    table: pa.Table, folder: Path, number: int, stem: str, *, config: str, group: str, counted: str
) -> DataFile:
    vectors = [field.name for field in table.schema if pa.types.is_fixed_size_list(field.type)]
    draft = folder / "draft.parquet"
    pq.write_table(
        table.cast(pa.schema(map(_as_first_written, table.schema), table.schema.metadata)).combine_chunks(),
        draft,
        row_group_size=_ROWS_PER_GROUP,
        compression="zstd",
        # Byte stream split is ignored in silence unless the dictionary is off and the leaf column is named.
        use_dictionary=[name for name in table.column_names if name not in vectors],
        use_byte_stream_split=[f"{name}.list.element" for name in vectors],
        write_page_index=True,
    )
    with draft.open("rb") as content:
        content_hash = file_digest(content, "sha256").hexdigest()[:12]
    # A folder for each year, since the Hub allows 10,000 files in one.
    start = f"{SHUFFLED}/{stem}" if group == SHUFFLED else f"{group[:4]}/{stem}-{group}"
    path = f"{data_folder(config)}/{start}-{number:05}-{content_hash}.parquet"
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    written = draft.replace(folder / path)
    counts = {
        "values": _count(table[counted]),
        "flags": _count(pc.list_flatten(table["flags"])),
        "sources": _count(table["source"]),
    }
    rows = pq.read_metadata(written).num_rows
    days = {} if group in (SHUFFLED, str(table["day"][0])) else _by_day(table, counted)
    return DataFile(path=path, group=group, rows=rows, size=written.stat().st_size, counts=counts, days=days)


def _by_day(table: pa.Table, counted: str) -> dict[date, dict[str, int]]:
    days = sorted(pc.unique(table["day"]).to_pylist())
    return {day: _count(table[counted].filter(pc.equal(table["day"], day))) for day in days}


def _as_first_written(field: pa.Field) -> pa.Field:
    """Reading a list back from Parquet renames its items, which would change the bytes."""
    if pa.types.is_fixed_size_list(field.type) or pa.types.is_list(field.type):
        return pa.field(field.name, pa.list_(field.type.value_type, getattr(field.type, "list_size", -1)))
    return pa.field(field.name, field.type)


def _count(values: pa.ChunkedArray) -> dict[str, int]:
    counted = ((found["values"], found["counts"]) for found in pc.value_counts(values).to_pylist())
    return dict(sorted((NO_VALUE if value is None else str(value), count) for value, count in counted))
