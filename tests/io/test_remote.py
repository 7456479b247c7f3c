"""URLs, against mocks of S3 and of a web server."""

import gzip
import io
import json
import os
import random
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from corpora import ROOT, topics
from mock_stores import SECRET, empty_bucket, mock_s3, put, serving, stored, unfinished_uploads
from typer.testing import CliRunner
from werkzeug.wrappers import Request, Response

import fastlin
from fastlin import read
from fastlin.cli import app
from fastlin.cli.inputs import check_output
from fastlin.io import files
from fastlin.io.corpus import disk_size, sources_of
from fastlin.io.filesystems import ranges, remote
from fastlin.io.filesystems.paths import scrubbed, shown
from fastlin.io.jobs.shards import Scored, Summary, score_shards
from fastlin.io.options import WriteOptions

ROWS = [(f"text {n} {n**3}", "ab"[n % 2]) for n in range(3000)]
JSONL = "".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in ROWS).encode()
DENIED = "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


def pairs(corpus):
    return [pair for texts, labels in corpus for pair in zip(texts, labels, strict=True)]


def names(paths, **options):
    return [source.relative for source in sources_of(read(paths, **options))]


def length(batch):
    return Scored({"length": pc.utf8_length(batch.texts)})


def score(paths, output, score_batch=length):
    return score_shards(read(paths), output, score_batch, WriteOptions(), "model")


def parquet(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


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


@pytest.fixture(scope="module")
def model():
    return fastlin.TextClassifier(fastlin.NaiveBayes()).fit(*topics()).model_


def test_files_folders_and_globs(s3):
    table = pa.table(list(zip(*ROWS, strict=True)), ["text", "label"])
    put("in/a.jsonl.gz", gzip.compress(JSONL))
    put("in/deep/b c.jsonl", JSONL)
    put("in/deep/c.parquet", parquet(table, row_group_size=1000))
    for junk in ("in/", "in/deep/", "in/_SUCCESS", "in/.hidden/a.csv", "in/../up.csv", "inn.csv"):
        put(junk, "")
    everything = ["a.jsonl.gz", "deep/b c.jsonl", "deep/c.parquet"]
    assert names("s3://bucket/in") == names("s3://bucket/in/") == everything
    assert names(Path("s3://bucket/in")) == names("s3://bucket/in/**/*.*") == everything
    assert names("s3://bucket/i?/d*/[bx]*") == ["b c.jsonl"]
    corpus = read("s3://bucket/in")
    assert pairs(corpus) == ROWS * 3
    assert disk_size(corpus) == sum(len(stored()[f"in/{name}"]) for name in everything)
    put("in/new.jsonl", JSONL)
    assert "new.jsonl" in names("s3://bucket/in/*.jsonl")
    put("in", "")
    assert "new.jsonl" in names("s3://bucket/in/")
    for missing in ("s3://bucket/in/z.csv", "s3://bucket/z/*.csv", "s3://no-bucket/a.csv"):
        with pytest.raises(FileNotFoundError, match=missing.replace("*", r"\*")):
            read(missing)


def test_a_listing_of_several_pages(s3):
    keys = [f"{n:04}.jsonl" for n in range(1005)]
    for key in keys:
        put(f"in/{key}", "{}")
    assert names("s3://bucket/in/") == names("s3://bucket/in/*.jsonl") == keys
    assert disk_size(read("s3://bucket/in")) == 2 * 1005
    assert len(s3.requests) < 20


def test_a_store_and_a_disk_together(s3, tmp_path):
    put("a.jsonl", JSONL)
    Path("a.jsonl").write_bytes(JSONL)
    on_disk = (tmp_path / "a.jsonl").as_posix().lstrip("/")
    assert names(["s3://bucket/a.jsonl", "a.jsonl"]) == ["s3/bucket/a.jsonl", on_disk]


def test_parquet_fetches_only_its_columns_and_each_byte_once(s3):
    noise = [random.Random(n).randbytes(300) for n in range(len(ROWS))]
    texts, labels = zip(*ROWS, strict=True)
    table = pa.table({"text": texts, "raw": noise, "meta": [{"label": it} for it in labels]})
    put("a.parquet", content := parquet(table, row_group_size=500))
    assert pairs(read("s3://bucket/a.parquet")) == ROWS
    assert sum(stop - start for start, stop in s3.ranges()) < len(content) / 6
    s3.requests.clear()
    score("s3://bucket/a.parquet", "b.parquet")
    assert pq.read_table("b.parquet")["raw"].to_pylist() == noise
    assert sum(stop - start for start, stop in s3.ranges()) < len(content) + 2**17


def test_labels_from_the_folders_of_a_partition(s3):
    put("in/label=x%20y/0.parquet", parquet(pa.table({"text": ["a"]})))
    assert pairs(read("s3://bucket/in")) == [("a", "x y")]


def test_chunks_are_fetched_ahead_but_not_far():
    content, asked = random.Random(0).randbytes(2**20), []

    def fetch(start, stop):
        asked.append(start)
        return content[start:stop]

    with ranges.RangeReader(fetch, len(content)) as file:
        file.expect([(0, len(content))])
        assert (file.read(10), file.requests) == (content[:10], 1)
        assert (file.read(5000), file.requests) == (content[10:5010], 2 + ranges.CHUNKS_AHEAD)
        assert file.read() == content[5010:]
    assert len(asked) == len(set(asked))


def test_reads_in_any_order_give_the_right_bytes():
    rng = random.Random(1)
    content = rng.randbytes(2**21)
    for _ in range(20):
        starts = [rng.randrange(len(content)) for _ in range(rng.randrange(80))]
        with ranges.RangeReader(lambda start, stop: content[start:stop], len(content)) as file:
            file.expect((start, start + rng.randrange(2**16)) for start in starts)
            for _ in range(100):
                start, size = rng.randrange(len(content) + 9), rng.randrange(2**16)
                file.seek(start)
                assert file.read(size) == content[start : start + size]


@pytest.mark.parametrize("kind", ["s3", "web"])
def test_a_dropped_connection_is_taken_up_again(kind, request):
    server, drops = request.getfixturevalue(kind), []
    if kind == "s3":
        put("a.jsonl", JSONL)

    def drop_twice(request):
        if request.range and request.range.ranges[0][0] > 1 and len(drops) < 2:
            drops.append(request)
            return server.dropped(request)

    server.fault = drop_twice
    assert pairs(read("s3://bucket/a.jsonl" if kind == "s3" else f"{server.url}/a.jsonl")) == ROWS
    assert len(drops) == 2


@pytest.mark.parametrize("gives_ranges", [True, False])
@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.parquet"])
def test_a_connection_that_always_drops_is_an_error_and_not_damage(web, name, gives_ranges):
    web.files["a.jsonl.gz"] = gzip.compress(JSONL)
    web.files["a.parquet"] = parquet(pa.table({"text": ["a"]}))
    web.gives_ranges = gives_ranges
    web.fault = lambda request: request.method == "GET" and web.dropped(request)
    with pytest.raises(OSError, match=f"ClientPayloadError.*{name}") as caught:
        list(read(f"{web.url}/{name}", skip_bad_rows=True))
    assert "damaged" not in str(caught.value)


@pytest.mark.parametrize("new", [JSONL[:50_000], JSONL.upper(), JSONL * 2], ids=range(3))
def test_a_file_that_is_replaced_while_it_is_read(s3, new):
    put("a.jsonl", JSONL)
    waiting = [new]

    def replace_once(request):
        if request.range and request.range.ranges[0][0] == ranges.CHUNK_BYTES // 8 and waiting:
            put("a.jsonl", waiting.pop())

    s3.fault = replace_once
    with pytest.raises(OSError, match="changed during the run"):
        list(read("s3://bucket/a.jsonl", skip_bad_rows=True))


def test_shards_are_written_and_a_rerun_skips_them(s3):
    put("in/a.jsonl.gz", gzip.compress(JSONL))
    put("in/deep/b.csv", "text\nfour\n")
    assert score("s3://bucket/in", "s3://bucket/out/") == Summary(3001, 3001, 0, [], 2, 0)
    assert os.listdir() == []
    assert stored()["out/deep/b.csv"] == b"text,length\nfour,4\n"
    assert len(pairs(read("s3://bucket/out/*.gz"))) == 3000
    assert score("s3://bucket/in", "s3://bucket/out", None) == Summary(3001, 3001, 0, [], 0, 2)
    put("in/deep/b.csv", "text\nfive\n")
    assert score("s3://bucket/in", "s3://bucket/out").written == 1
    put("out/deep/b.csv", "text,length\nfive,5\n")
    assert score("s3://bucket/in", "s3://bucket/out").written == 1
    assert [score("s3://bucket/in", "here").written for _ in range(2)] == [2, 0]
    assert Path("here/deep/b.csv").read_bytes() == stored()["out/deep/b.csv"]
    assert not any(SECRET.encode() in content for content in stored().values())
    assert unfinished_uploads() == 0


def test_no_output_replaces_a_remote_input(s3):
    put("in/a.jsonl", JSONL)
    with pytest.raises(ValueError, match="is an input"):
        score("s3://bucket/in", "s3a://bucket/in/")
    with pytest.raises(ValueError, match="inside an input folder"):
        score("s3://bucket/in/", "s3://bucket/in/scored")
    with pytest.raises(ValueError, match="is also an input"):
        check_output("s3://bucket/in/a.jsonl", read("s3://bucket/in"))
    assert stored() == {"in/a.jsonl": JSONL}


def test_a_failed_run_leaves_the_earlier_output(s3):
    put("a.jsonl", JSONL + b"broken\n")
    put("b.jsonl", "earlier")
    with pytest.raises(ValueError, match=r"s3://bucket/a\.jsonl, line 3001"):
        score("s3://bucket/a.jsonl", "s3://bucket/b.jsonl")
    assert stored()["b.jsonl"] == b"earlier"


def test_a_kill_during_an_upload_leaves_no_shard_and_the_rerun_clears_up(s3, tmp_path):
    put("in/a.jsonl", JSONL)
    Path("b.jsonl").write_text((json.dumps({"text": "x" * 2**20}) + "\n") * 11)
    script = (
        "import fastlin, pyarrow.compute as pc\n"
        "from fastlin.io.filesystems import stores\n"
        "from fastlin.io.jobs.shards import Scored, WriteOptions, score_shards\n"
        "stores.PART_BYTES = 5 * 2**20\n"
        "length = lambda batch: Scored({'length': pc.utf8_length(batch.texts)})\n"
        "corpus = fastlin.read(['s3://bucket/in', 'b.jsonl'])\n"
        "score_shards(corpus, 's3://bucket/out', length, WriteOptions(), 'model')"
    )
    killed = threading.Event()

    def kill(request):
        if request.args.get("partNumber") == "2":
            process.kill()
            killed.set()
            return Response(status=500)

    s3.fault = kill
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(scratch)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment) as process:
        process.wait(100)
    assert killed.is_set()
    assert [key.rpartition("/")[2] for key in stored() if ".jsonl" in key] == ["a.jsonl"] * 2
    assert unfinished_uploads() == 1
    assert sys.platform != "linux" or os.listdir(scratch) == []
    s3.fault = None
    assert score(["s3://bucket/in", "b.jsonl"], "s3://bucket/out") == Summary(
        3011, 3011, 0, [], 1, 1
    )
    assert unfinished_uploads() == 0


def test_a_denied_bucket(s3):
    put("in/a.jsonl", JSONL)
    put("in/secret/b.jsonl", JSONL)
    s3.fault = lambda request: Response(DENIED, 403)
    for url in ("s3://bucket/in/a.jsonl", "s3://bucket/in/", "s3://bucket/in/*.jsonl"):
        with pytest.raises(PermissionError, match=r"access was denied.*s3://bucket/in"):
            read(url)
    s3.fault = lambda request: "secret" in request.url and Response(DENIED, 403)
    with pytest.raises(PermissionError, match="in/secret"):
        read("s3://bucket/in/**/*.jsonl")


def test_a_bucket_that_can_only_be_read_is_refused_before_the_work(s3):
    put("a.jsonl", JSONL)
    s3.fault = lambda request: request.method in ("PUT", "POST") and Response(DENIED, 403)
    with pytest.raises(PermissionError, match="s3://bucket/model"):
        check_output("s3://bucket/model")
    with pytest.raises(PermissionError, match="s3://bucket/out/a"):
        score("s3://bucket/a.jsonl", "s3://bucket/out/", score_batch=None)


def test_models_and_the_predict_command(s3, model):
    texts = topics(20, seed=5)[0]
    model.save("s3://bucket/m.fastlin")
    model.save("m.fastlin")
    assert stored() == {"m.fastlin": Path("m.fastlin").read_bytes()}
    assert files.size_of("s3://bucket/m.fastlin") == os.path.getsize("m.fastlin")
    assert list(fastlin.load("s3://bucket/m.fastlin").predict(texts)) == list(model.predict(texts))
    put("in/a.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in texts))
    words = ["predict", "s3://bucket/m.fastlin", "s3://bucket/in", "--json", "-o"]

    def written():
        result = CliRunner().invoke(app, [*words, "s3://bucket/out/"], catch_exceptions=False)
        return json.loads(result.stdout)["written"]

    assert [written(), written()] == [1, 0]
    rows = map(json.loads, stored()["out/a.jsonl"].splitlines())
    assert [row["predicted_label"] for row in rows] == list(model.predict(texts))
    model.compress("20kB").save("s3://bucket/m.fastlin")
    assert written() == 1
    assert os.listdir() == ["m.fastlin"]
    put("m.fastlin", "something else")
    with pytest.raises(ValueError, match=r"s3://bucket/m\.fastlin is damaged"):
        fastlin.load("s3://bucket/m.fastlin")


def test_the_other_commands(s3):
    def fastlin_(*words):
        result = CliRunner().invoke(app, [*words, "--json"], catch_exceptions=False)
        return json.loads(result.stdout)

    put("a.jsonl", JSONL)
    rows, first, second = (f"s3://bucket/{name}" for name in ("a.jsonl", "first", "second"))
    trained = fastlin_("train", rows, "-o", first, "--learner", "naive-bayes")
    assert trained["bytes"] == fastlin_("info", first)["bytes"] == len(stored()["first"])
    assert fastlin_("train", rows, "--resume", first, "-o", second)["rows"] == 3000
    assert fastlin_("compress", second, "-o", first)["bytes"] == len(stored()["first"])
    fastlin_("test", second, rows, "--report", "s3://bucket/report.html")
    assert b"second" in stored()["report.html"]
    assert os.listdir() == []


@pytest.mark.parametrize("lacks", [None, "gives_ranges", "gives_length"])
def test_web_servers_of_every_ability(web, lacks):
    if lacks:
        setattr(web, lacks, False)
    table = pa.table(list(zip(*ROWS, strict=True)), ["text", "label"])
    web.files |= {"a.parquet": parquet(table), "a.jsonl.gz": gzip.compress(JSONL), "0.csv": b""}
    for name in ("a.jsonl", "a.parquet", "a.jsonl.gz"):
        assert pairs(read(f"{web.url}/{name}?download=a%2Fb.csv")) == ROWS
    assert web.requests[-1].query_string == b"download=a%2Fb.csv"
    assert list(read(f"{web.url}/0.csv")) == []
    # With no version to go by, a rerun can't know that the input is the same.
    written = [score(f"{web.url}/a.jsonl", "out").written for _ in range(2)]
    assert written == [1, 1 if lacks == "gives_length" else 0]


def test_a_web_folder_is_its_page_of_links(web):
    web.files |= {"in/a.jsonl": JSONL, "in/deep/b.jsonl": JSONL}
    assert names(f"{web.url}/in/") == ["a.jsonl", "deep/b.jsonl"]
    assert pairs(read(f"{web.url}/in/*/*.jsonl")) == ROWS
    with pytest.raises(OSError, match="can only be read"):
        score(f"{web.url}/a.jsonl", f"{web.url}/out/")


def test_no_credential_reaches_a_message_or_a_record(web):
    web.files["b.jsonl"] = b'{"text": "a"}\nbroken\n'
    start = web.url.replace("//", "//ann:hunter22@")

    def url(name):
        return f"{start}/{name}?signature=hunter22"

    corpus = read(url("b.jsonl"), skip_bad_rows=True)
    said = [repr(corpus), score_shards(corpus, "out", length, WriteOptions(), "").problems[0]]
    assert web.requests[-1].authorization.password == "hunter22"
    for status, name in [(None, "b.jsonl"), (None, "none.csv"), (403, "a.csv"), (500, "a.csv")]:
        web.fault = lambda request, status=status: status and Response(status=status)
        for action in (lambda it: list(read(it)), fastlin.load, check_output):
            with pytest.raises((OSError, ValueError), match=name) as caught:
                action(url(name))
            said += traceback.format_exception(caught.value)
    said += [f"{it} {it.read_text()}" for it in Path("out").rglob("*") if it.is_file()]
    assert len(list(Path("out/.fastlin").iterdir())) == 1
    assert "hunter22" not in "".join(said)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://token123@host/a.csv#part", "https://host/a.csv"),
        ("https://ann:p@ss@host:1/a@b.csv", "https://host:1/a@b.csv"),
        ("s3://KEYID:abcd/efgh+ijkl@bucket/a?.csv", "s3://bucket/a?.csv"),
        ("az://box/a.csv?sv=1&sig=abcdefghijkl", "az://box/a.csv"),
        ("simplecache::https://ann:word@host/a?k=v", "simplecache::https://host/a"),
        ("hf://datasets/ann/set@main/a.csv", "hf://datasets/ann/set@main/a.csv"),
        ("a:b@c?d=e.csv", "a:b@c?d=e.csv"),
    ],
)
def test_names_that_are_safe_to_print(url, name):
    assert shown(url) == name
    assert scrubbed(f"can't get {url}", url) == f"can't get {name}" or "://" not in url


@pytest.mark.parametrize("before", ["good=", "good:", "=", " ", "'"])
def test_no_credential_is_shown_of_a_mistyped_url(before):
    typed = f"{before}https://ann:hunter22@127.0.0.1:1/a.csv?signature=hunter22"
    with pytest.raises(FileNotFoundError) as caught:
        read(typed)
    assert caught.value.filename == f"{before}https://127.0.0.1:1/a.csv"


def test_a_part_of_a_credential_in_a_librarys_message():
    assert scrubbed("bad bucket 'KEYID:abcd'", "s3://KEYID:abcd/efgh@b/a") == "bad bucket '***:***'"


def test_a_filesystem_with_folders_and_renames():
    memory, home = fsspec.filesystem("memory"), f"memory://{time.time_ns()}"
    memory.pipe({f"{home}/in/deep/a.jsonl": JSONL, f"{home}/in/.junk": b""})
    try:
        assert [score(f"{home}/in", f"{home}/out").written for _ in range(2)] == [1, 0]
        assert pairs(read(f"{home}/out")) == ROWS
        assert not memory.glob(f"{home}/**/*.partial")
    finally:
        memory.rm(home, recursive=True)


def test_a_file_url_is_a_local_path(tmp_path):
    Path("a b.jsonl").write_bytes(JSONL)
    score((tmp_path / "a b.jsonl").as_uri(), (tmp_path / "out").as_uri())
    assert pairs(read("out/a b.jsonl")) == ROWS


def test_a_url_that_nothing_can_open_makes_no_local_folder():
    Path("a.jsonl").write_bytes(JSONL)
    with pytest.raises(OSError, match="Protocol not known"):
        score("a.jsonl", "nothing://bucket/out/")
    assert os.listdir() == ["a.jsonl"]


def test_folders_of_texts_and_classes_of_files(s3):
    texts = {"mail/ham/old/1.txt": "hello\nagain", "mail/spam/1.txt": "buy", "mail/spam/2": "now"}
    for key, text in texts.items():
        put(key, text)
    expected = [("hello\nagain", "ham"), ("buy", "spam"), ("now", "spam")]
    assert pairs(read("s3://bucket/mail")) == expected
    classes = read({"ham": "s3://bucket/mail/ham/", "spam": "s3://bucket/mail/spam"})
    assert list(classes) == [(["hello\nagain"], ["ham"]), (["buy", "now"], ["spam", "spam"])]
    assert [score("s3://bucket/mail", "s3://bucket/out/").written for _ in range(2)] == [1, 0]


def test_formats_that_the_name_does_not_tell(s3):
    table = pa.table({"text": ["a"], "x": [1], "y": [1]})
    put("rows", JSONL)
    put("table", parquet(table))
    assert pairs(read("s3://bucket/rows")) == ROWS
    assert pairs(read("s3://bucket/table", label=["x", "y"])) == [("a", ["x", "y"])]


def test_several_columns_of_labels_fetch_no_others(s3):
    table = pa.table({"text": ["a"], "x": [1], "y": [1], "raw": [random.randbytes(2**21)]})
    put("a.parquet", parquet(table, write_statistics=False))
    assert pairs(read("s3://bucket/a.parquet", label=["x", "y"])) == [("a", ["x", "y"])]
    assert sum(stop - start for start, stop in s3.ranges()) < 2**18
