"""All the text in a report, whatever its format."""

import io
import zipfile

import polars as pl
import pypdf


def text_in(data):
    if data.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        return "\n".join(f"{name}\n{text_in(archive.read(name))}" for name in archive.namelist())
    if data.startswith(b"PAR1"):
        return pl.read_parquet(data).write_csv()
    if data.startswith(b"%PDF"):
        pages = pypdf.PdfReader(io.BytesIO(data)).pages
        return "\n".join(page.extract_text() for page in pages).replace("\u200b", "")
    return data.decode(errors="replace")
