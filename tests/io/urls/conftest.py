"""Mocks of S3 and of a web server."""

import pytest
from mock_stores import empty_bucket, mock_s3, serving
from url_files import JSONL
from werkzeug.wrappers import Request, Response

from fastlin.io.filesystems import ranges, remote


@pytest.fixture(autouse=True)
def small_chunks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ranges, "CHUNK_BYTES", 2**15)
    monkeypatch.setattr(remote, "RETRY_SECONDS", (0, 0))


@pytest.fixture(scope="module")
def s3_server():
    with mock_s3() as server:
        yield server


@pytest.fixture
def s3(s3_server):
    empty_bucket()
    s3_server.requests.clear()
    s3_server.fault = None
    return s3_server


@pytest.fixture
def web():
    """It serves its `files`, with a page of links for each folder."""

    @Request.application
    def application(request):
        name = request.path[1:]
        if name in server.files:
            content = server.files[name]
            if not server.gives_length:
                return Response(iter([content]))
            response = Response(content)
            response.add_etag()
            return response.make_conditional(request, server.gives_ranges, len(content))
        below = [it.removeprefix(name) for it in server.files if it.startswith(name)]
        if not below or not name.endswith("/"):
            return Response(status=404)
        links = {"".join(it.partition("/")[:2]) for it in below} | {"../", "?C=N", "/"}
        return Response("".join(f'<a href="{it}">x</a>' for it in links), mimetype="text/html")

    with serving(application) as server:
        server.files = {"a.jsonl": JSONL}
        server.gives_ranges = server.gives_length = True
        yield server
