"""Parquet as Hugging Face saves it: a `translation` struct, or a column for each language."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec

from engine.corpus.files import File
from engine.corpus.formats.json_lines import read_records
from engine.corpus.records import NoRows, Options, Reading
from engine.errors import UserError
from engine.progress import Progress

_ROWS_AT_ONCE = 2000


def read_parquet(file: File, hint: Sequence[str], options: Options, progress: Progress) -> Reading:
    if find_spec("pyarrow") is None:
        raise UserError(
            f"{file.name} is Parquet, which needs one more package: pip install pyarrow"
        )
    return read_records(file.name, "Parquet", lambda: _records(file, progress), hint, options)


def _records(file: File, progress: Progress) -> Iterator[object]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    if file.start(100).startswith(b"version https://git-lfs"):
        raise UserError(f"{file.name} is only a pointer to the file. Fetch it: git lfs pull")
    with file.open_seekable() as stream:
        try:
            table = ParquetFile(stream)
            if not (total := table.metadata.num_rows):
                raise NoRows(f"{file.name} has no rows. Export it again.")
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            file.check_size(sum(group.total_byte_size for group in groups))
            # Recordings and pictures are not worth reading.
            names = [field.name for field in table.schema_arrow if "binary" not in str(field.type)]
            done = size = 0
            for batch in table.iter_batches(_ROWS_AT_ONCE, columns=names, use_threads=False):
                done, size = done + len(batch), size + batch.nbytes
                file.check_size(size)  # The sizes above count a repeated value once.
                progress(f"Reading {file.name}", done, total)
                yield from batch.to_pylist(maps_as_pydicts="lossy")
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            reason = str(error).partition("\n")[0]
            raise UserError(
                f"{file.name} is not whole Parquet ({reason}). Fetch it again."
            ) from None
