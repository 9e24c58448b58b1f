"""Publishes an event over AMQP, with no Setline library: producer.py SERVICE USER"""

import json
import os
import sys
from uuid import uuid4

import pika

service, user = sys.argv[1:]
# The idempotency key. If the confirmation never comes, publish again with the same one.
key = str(uuid4())

with pika.BlockingConnection(pika.URLParameters(os.environ["SETLINE_AMQP_URL"])) as connection:
    channel = connection.channel()
    channel.confirm_delivery()  # basic_publish now returns only once the broker has the event
    channel.basic_publish(
        exchange="setline.events",
        routing_key=f"{service}.invoice.paid",
        body=json.dumps({"user": user, "payload": {"amount": 42}}),
        properties=pika.BasicProperties(message_id=key, delivery_mode=pika.DeliveryMode.Persistent),
        mandatory=True,
    )
print(f"published {key}")
