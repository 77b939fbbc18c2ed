import sys

from cml_robot.ros.bringup import graph

LAUNCH = """
from cml_robot.ros.bringup.graph import Graph, NodeSpec, loopback_environment
from cml_robot.ros.bringup.launcher import launch
node = NodeSpec("simulator", {{"robot": {robot!r}}})
raise SystemExit(launch(Graph((node,), loopback_environment())))
"""


def test_nodes_end_when_their_launcher_is_killed(start):
    launcher = start(sys.executable, "-c", LAUNCH.format(robot="panda"))
    launcher.wait_for(lambda: "ready" in launcher.output)
    assert len(launcher.nodes()) == 1
    launcher.process.kill()
    launcher.process.wait()
    launcher.wait_for(lambda: not launcher.nodes(), 20, running=False)


def test_a_node_with_bad_input_ends_the_graph_with_its_status(start):
    launcher = start(sys.executable, "-c", LAUNCH.format(robot="no: such 'robot'"))
    assert launcher.process.wait(60) == 2
    assert "no: such 'robot'" in launcher.output and "Traceback" not in launcher.output


def test_the_demo_is_confined_to_loopback_and_to_its_own_domain_and_store(monkeypatch, home):
    monkeypatch.setenv("ROS_DOMAIN_ID", "42")
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "SUBNET")
    monkeypatch.setenv("ROS_STATIC_PEERS", "localhost")
    with graph.demo_graph() as first, graph.demo_graph() as second:
        assert len({"42", first.environment["ROS_DOMAIN_ID"], second.environment["ROS_DOMAIN_ID"]}) == 3
        assert first.environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
        assert "ROS_STATIC_PEERS" not in first.environment
        assert first.environment["CML_ROBOT_HOME"] != str(home)
    assert graph.simulated_graph().environment["ROS_DOMAIN_ID"] == "42"


def test_the_window_opens_only_with_a_display(monkeypatch):
    def gui(headless):
        return graph.simulated_graph(headless=headless).nodes[-1].parameters["gui"]

    monkeypatch.setenv("DISPLAY", ":0")
    assert gui(headless=False) and not gui(headless=True)
    monkeypatch.delenv("DISPLAY")
    assert not gui(headless=False)
