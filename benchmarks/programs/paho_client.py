"""A minimal paho client at QoS 1: `relay PORT`, or `publish PORT COUNT PAYLOAD`."""

import socket
import sys

from paho.mqtt.client import CallbackAPIVersion, Client, MQTTMessage


def relay_message(client: Client, _data: object, message: MQTTMessage) -> None:
    client.publish(f"relayed/{message.topic}", message.payload, qos=1)


def run_client(role: str, port: str, count: str = "0", payload: str = "") -> None:
    client = Client(CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", int(port))
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if role == "relay":
        client.on_message = relay_message
        client.on_subscribe = lambda *_: print("subscribed", flush=True)
        client.subscribe("sensors/#", qos=1)
        client.loop_forever()
    else:
        client.loop_start()
        for number in range(1, int(count) + 1):
            delivery = client.publish(f"sensors/n{number % 52}", payload, qos=1)
            if number % 1000 == 0 or number == int(count):
                delivery.wait_for_publish()


if __name__ == "__main__":
    run_client(*sys.argv[1:])
