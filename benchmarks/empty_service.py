"""The yardstick for HTTP: a FastAPI route that does nothing."""

from fastapi import FastAPI, Response

app = FastAPI()


@app.post("/")
async def nothing() -> Response:
    return Response()
