"""The least that a FastAPI route can do. Takes a port."""

import sys

import uvicorn
from fastapi import FastAPI

app = FastAPI()


@app.post("/async")
async def on_the_loop():
    return {"accepted": 1}


@app.post("/def")
def in_a_thread():
    return {"accepted": 1}


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=False, log_level="warning")
