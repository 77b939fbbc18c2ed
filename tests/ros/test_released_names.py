"""The nodes, topics, services and parameters of release 0.1.0, on a running graph. See test_released_surface.py."""

import json
from pathlib import Path

import pytest

pytest.importorskip("rclpy")

from rcl_interfaces.srv import GetParameters, ListParameters
from rclpy.parameter import parameter_value_to_python

RELEASED = json.loads((Path(__file__).parents[1] / "fixtures/released/surface.json").read_text())["ros"]


def describe_graph(client):
    """One line for each thing that a user's node can connect to, whichever node offers it."""
    node = client.node
    lines = []
    for name in node.get_node_names():
        if not name.startswith("cml_"):
            continue
        lines.append(f"node {name}")
        for verb, look_up in (
            ("publishes", node.get_publisher_names_and_types_by_node),
            ("reads", node.get_subscriber_names_and_types_by_node),
            ("serves", node.get_service_names_and_types_by_node),
        ):
            lines += [f"{verb} {topic} {types[0]}" for topic, types in look_up(name, "/")]
    for topic, _ in node.get_topic_names_and_types():
        for publisher in node.get_publishers_info_by_topic(topic):
            if publisher.qos_profile.durability.name == "TRANSIENT_LOCAL":
                lines.append(f"latches {topic}")
    return set(lines)


def ask(client, kind, service, **request):
    """Ask until there is an answer: a server loses one to a client that it has not yet discovered."""
    caller = client.node.create_client(kind, service)
    calls = []
    timer = client.node.create_timer(0.2, lambda: calls.append(caller.call_async(kind.Request(**request))))
    answered = client.wait_for(lambda: [call for call in calls if call.done()])
    client.node.destroy_timer(timer)
    return answered[0].result()


def describe_parameters(client, node):
    """Their values in a simulated graph."""
    names = ask(client, ListParameters, f"/{node}/list_parameters").result.names
    values = ask(client, GetParameters, f"/{node}/get_parameters", names=names).values
    return dict(zip(names, map(parameter_value_to_python, values)))


def test_a_running_graph_has_the_released_names(start, client):
    graph = start("cml-robot", "up", "--headless")
    graph.wait_for(lambda: graph.output.count("]: ready") >= len(RELEASED["parameters"]), 240)
    try:
        client.wait_for(lambda: set(RELEASED["graph"]) <= describe_graph(client), 30)
    finally:  # so that a failure names what is missing
        assert not set(RELEASED["graph"]) - describe_graph(client)
    for node, released in RELEASED["parameters"].items():
        present = describe_parameters(client, node)
        assert {name: present.get(name) for name in released} == released, node
