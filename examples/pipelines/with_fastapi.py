"""Serve scores with FastAPI: python with_fastapi.py MODEL PORT [LABEL]

curl 127.0.0.1:PORT/scores --json '["a text", "another"]'
"""

import sys

import uvicorn
from fastapi import FastAPI

import fastlin


def make_app(scorer):
    app = FastAPI(openapi_url=None)

    # A plain `def` runs on FastAPI's threads. They share the model, which releases the GIL.
    @app.post("/scores")
    def scores(texts: list[str]) -> list[float]:
        return scorer(texts).tolist()

    return app


if __name__ == "__main__":
    model, port, *label = sys.argv[1:]
    uvicorn.run(make_app(fastlin.Scorer(model, *label)), host="127.0.0.1", port=int(port))
