"""Ctrl-C outside `next`. Each call would never return, so the time limit only tells a hang."""

import subprocess
import sys

import pytest

from servers import point_at

PREAMBLE = """
import os, signal, socket, threading, time
import headrace as hr

def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)

def nap(x):
    press_ctrl_c()
    time.sleep(1000)

def serve():
    '''Says that a file is there, and never sends it.'''
    held = []
    while True:
        client, _ = server.accept()
        held.append(client)
        if client.recv(4096).startswith(b"HEAD") and answers_head:
            client.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: 99\\r\\n"
                           b"Accept-Ranges: bytes\\r\\nConnection: close\\r\\n\\r\\n")
        else:
            press_ctrl_c()

server, answers_head = socket.create_server(("127.0.0.1", 0)), False
url = f"http://127.0.0.1:{server.getsockname()[1]}/data"
threading.Thread(target=serve, daemon=True).start()
numbers = hr.Dataset.range(5)
"""

SPINNING = """
endless = hr.Dataset.counter().filter(lambda x: x < 0)
threading.Timer(0.3, press_ctrl_c).start()
"""

BUCKET = """
os.environ.update(AWS_ENDPOINT_URL=url, AWS_ACCESS_KEY_ID="a", AWS_SECRET_ACCESS_KEY="b")
"""

CALLS = {
    "item": ("", "numbers.map(nap)[1]"),
    "item on threads": ("", "numbers.map(nap, num_parallel_calls=1).batch(1)[1]"),
    "element_spec": ("", "numbers.map(nap).element_spec"),
    "explain": ("", "numbers.map(nap).explain()"),
    "explain, natively": (SPINNING, "endless.explain()"),
    "read_file": ("", "hr.io.read_file(url)"),
    "writing": (BUCKET, "with hr.io.TFRecordWriter('s3://b/a') as w: w.write(bytes(9 << 20))"),
    "building": ("", "hr.TFRecordDataset(url)"),
    "len": ("answers_head = True", "len(hr.TFRecordDataset(url, index=True))"),
}


@pytest.fixture(autouse=True)
def no_other_cloud(monkeypatch, tmp_path):
    point_at(monkeypatch, tmp_path, "http://127.0.0.1:1")


@pytest.mark.parametrize("name", CALLS)
def test_ctrl_c_interrupts_and_the_work_stops(name):
    setup, call = CALLS[name]
    script = f"""{PREAMBLE}{setup}
try:
    {call}
except KeyboardInterrupt:
    time.sleep(0.2)
    before = time.process_time()
    time.sleep(0.2)
    is_idle = time.process_time() - before < 0.03
    print(numbers.map(lambda x: x + 1)[2], is_idle)
"""
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.stdout, result.stderr, result.returncode) == ("3 True\n", "", 0)


def test_a_signal_handler_cannot_deadlock_a_writer():
    script = f"""{PREAMBLE}{BUCKET}
writer = hr.io.TFRecordWriter("s3://b/a")
signal.signal(signal.SIGINT, lambda *_: writer.close())
writer.write(bytes(9 << 20))
"""
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert "a signal handler used it in the middle of a write" in result.stderr
