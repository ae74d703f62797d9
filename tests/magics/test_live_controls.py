"""A page's messages to a view are answered while a cell blocks. No browser is needed for that."""

import gzip
import json

BLOCKED = """%%time
%%spmd
import os, time
print("begun", flush=True)
while not os.path.exists("gate"): time.sleep(0.02)"""


def send(kernel, kind, **content):
    message = kernel.client.session.msg(kind, content)
    kernel.client.shell_channel.send(message)
    return message["msg_id"]


def next_for(kernel, comm, wanted):
    while True:
        message = kernel.client.get_iopub_msg(timeout=60)
        if message["content"].get("comm_id") == comm and wanted(message):
            return message


def test_a_page_that_comes_in_mid_cell_gets_the_widgets_and_an_answer_to_its_pick(own_kernel):
    kernel = own_kernel
    kernel.run("%pgas start -n 2\nimport pgaslab\nview = pgaslab.views.traffic(pgaslab.current())")
    comm = kernel.value("view._outputs[0].widget.model_id").strip("'")
    kernel.send(BLOCKED)
    kernel.read(until=lambda shown: "begun" in shown.text)

    opening = {"comm_id": "all", "target_name": "jupyter.widget.control", "data": {}}
    kernel.client.shell_channel.send(
        kernel.client.session.msg("comm_open", opening, metadata={"version": "1.0.0"})
    )
    send(kernel, "comm_msg", comm_id="all", data={"method": "request_states"})
    assert comm in next_for(kernel, "all", bool)["content"]["data"]["states"]
    # What a page does that has given up on that answer.
    send(kernel, "comm_info_request", target_name="jupyter.widget")
    assert comm in kernel.client.get_shell_msg(timeout=60)["content"]["comms"]
    asked = send(kernel, "comm_msg", comm_id=comm, data={"method": "request_state"})
    state = next_for(kernel, comm, lambda message: message["parent_header"]["msg_id"] == asked)
    assert state["content"]["data"]["state"]["prompt"]

    pick = {"kind": "pick", "changes": {"pe": 1}, "ticket": 7}
    send(kernel, "comm_msg", comm_id=comm, data={"method": "custom", "content": pick})
    moment = {"ticket": 0}
    while moment["ticket"] != 7:
        packed = gzip.decompress(next_for(kernel, comm, lambda m: m["buffers"])["buffers"][0])
        moment = json.loads(packed[8 : 8 + int.from_bytes(packed[:8], "little")])
    assert (moment["status"], moment["frames"][0]["title"]) == ("running", "Traffic (PE 1)")

    (kernel.folder / "gate").touch()
    assert "Wall time" in kernel.read().text
