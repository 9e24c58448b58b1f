"""Sets up a service, publishes an event, receives it and verifies it."""

import json
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

from setline import Setline, verify


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        verify(body, self.headers, channel.secret)  # raises if the request is not Setline's
        self.send_response_only(204)
        self.end_headers()
        message = json.loads(body)
        print(f"verified {message['event']} of {message['data']['amount']}")


receiver = HTTPServer(("127.0.0.1", 0), Receiver)

client = Setline()  # reads SETLINE_URL and SETLINE_API_KEY
shop = client.service.create(name=f"python-shop-{time.time_ns()}")
client.event_type.create(shop.id, name="invoice.paid")
client.user.create(shop.id, name="acme")
channel = client.channel.create(
    shop.id, "acme", url=f"http://127.0.0.1:{receiver.server_port}/", event_types=["invoice.*"]
)

client.event.publish(shop.id, "acme", event_type="invoice.paid", payload={"amount": 42})
receiver.handle_request()
