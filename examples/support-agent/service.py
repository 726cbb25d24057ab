"""A made-up shop's HTTP API, as slow as a real one. It keeps its data in memory: `python service.py [PORT]`."""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

SECONDS_A_CALL = 0.4

CUSTOMERS = {
    "ana@example.com": {"id": "C-1", "name": "Ana"},
    "ben@example.com": {"id": "C-2", "name": "Ben"},
}
ORDERS = {
    "A-100": {"id": "A-100", "customer_id": "C-1", "status": "delivered", "cents": 1800},
    "A-101": {"id": "A-101", "customer_id": "C-1", "status": "lost", "cents": 4250},
    "B-200": {"id": "B-200", "customer_id": "C-2", "status": "lost", "cents": 990},
}


def answer(method: str, path: list[str]) -> tuple[int, Any]:
    match method, path:
        case "GET", ["customers", email] if email in CUSTOMERS:
            return 200, CUSTOMERS[email]
        case "GET", ["customers", customer_id, "orders"]:
            return 200, [key for key, order in ORDERS.items() if order["customer_id"] == customer_id]
        case "GET", ["orders", order_id] if order_id in ORDERS:
            return 200, ORDERS[order_id]
        case "POST", ["orders", order_id, "refund"] if order_id in ORDERS:
            ORDERS[order_id]["status"] = "refunded"
            return 200, ORDERS[order_id]
    return 404, {"error": "not found"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        time.sleep(SECONDS_A_CALL)
        status, body = answer(self.command, [unquote(part) for part in self.path.split("/")[1:]])
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_GET


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8077), Handler) as server:
        print(f"The shop is at http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
