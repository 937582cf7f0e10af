"""A finished report as an HTTP response."""

from typing import IO

from django.http import FileResponse

from reports.output.renderers import OutputFormat


def file_response(file: IO[bytes], format: OutputFormat, name: str) -> FileResponse:
    """Send a report's file. A web page opens in the browser, and every other format is downloaded.

    The sandbox cuts such a page off from the portal and its session.
    """
    response = FileResponse(file, as_attachment=format.extension != "html", filename=name)
    response.block_size = 1 << 18
    response["Content-Type"] = format.content_type
    response["Content-Security-Policy"] = "default-src 'none'; style-src 'unsafe-inline'; sandbox"
    return response
