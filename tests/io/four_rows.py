"""The same few rows in each way that people save text."""

import bz2
import gzip
import json

import pyarrow as pa

ROWS = [("good, fine", "007"), ("bad day", "NA"), ("très bien", "007"), ("so so", "NA")]
TSV = "".join(f"{label}\t{text}\n" for text, label in ROWS)
CSV = "".join(f'"{text}",{label}\n' for text, label in ROWS)
JSONL = "".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in ROWS)

SAME = {
    "plain.csv": "text,label\n" + CSV,
    "usual.CSV": " Review , Sentiment\n" + CSV,
    "one-usual.csv": "text,stars\n" + CSV,
    "headerless.csv": CSV,
    "numbered.csv": "0,1\n" + CSV,
    "excel.csv": "\ufeffsep=;\r\ntext;label\r\n" + "".join(f"{t};{y}\r\n" for t, y in ROWS),
    "mac.csv": ("text,label\n" + CSV).replace("\n", "\r"),
    "windows.csv": ("text,label\n" + CSV).replace("\n", "\r\r\n"),
    "title.csv": 'Reviews,\nSaved on,Monday\n,\n\ntext,label\n\n"",""\n' + CSV + ",\n \n",
    "padded.csv": "text,label,,\n" + CSV.replace("\n", ",,\n", 2).replace("NA\n", "NA,,,,\n"),
    "typed.csv": '"label", "text"\n' + "".join(f' {y} , "{t}" \n' for t, y in ROWS),
    "joined.csv": "text,label\n" + CSV.replace("NA\n", "NA\n\ufefftext,label\n", 1),
    "r.csv": "text,label\n" + "".join(f'{i},"{t}",{y}\n' for i, (t, y) in enumerate(ROWS)),
    "tabs.csv": "label\ttext\n" + TSV,
    "unended.tsv": "LABEL\tText\n" + TSV[:-1],
    "headerless.tsv": TSV,
    "commas.tsv": CSV,
    "collection": TSV,
    "a.jsonl": "\ufeff" + JSONL.replace("\n", " \r\n\n"),
    "jsonl.data": JSONL,
    "a.jsonl.gz": gzip.compress(JSONL[:9].encode()) + gzip.compress(JSONL[9:].encode()),
    "a.tsv.bz2": bz2.compress(TSV.encode()),
    "a.jsonl.zst": pa.compress(JSONL.encode(), "zstd", asbytes=True),
    "not-really.tsv.gz": TSV,
}
