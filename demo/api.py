"""A service that queues emails, and pushes back. Run it with: uvicorn demo.api:app"""

import os

from fastapi import FastAPI
from redis.asyncio import Redis

from queuescaler.backpressure import Producer
from queuescaler.backpressure.asgi import RateLimit, ShedLoad
from queuescaler.backpressure.pressure import Pressure

producer = Producer(Redis.from_url(os.environ["REDIS_URL"]), "emails", "workers", max_waiting=10)

app = FastAPI()
app.add_middleware(ShedLoad, pressure=Pressure(os.environ["PRESSURE_URL"], os.environ.get("PRESSURE_TOKEN_FILE")))
app.add_middleware(RateLimit, limit=os.environ.get("RATE_LIMIT", "100/minute"))


@app.post("/emails", status_code=202)
async def queue_email(to: str) -> str:
    return (await producer.send({"to": to})).decode()
