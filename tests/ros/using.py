"""What a user does with the running nodes, for the tests that share a graph."""

import numpy as np
import yaml
from geometry_msgs.msg import Point, Quaternion
from std_msgs.msg import String
from visualization_msgs.msg import Marker, MarkerArray

from cml_robot.demo.pick import TABLE, PickLayout
from cml_robot.demos.demonstration import Demonstration
from cml_robot.ros.conversions.messages import demonstration_to_message
from cml_robot.scene.mappings import scene_to_dict
from cml_robot.scene.scene import Scene


def joints(user):
    user.states.clear()
    user.wait_for(lambda: len(user.states) > 1)
    return np.array(user.states[-1].position[:7])


def teach(user, panda, turn=0.5, seconds=1.2):
    """Show a turn of the base, towards the middle, from where the arm stands. Return its end."""
    start = joints(user)
    end = start + [-turn if start[0] > 0 else turn, 0, 0, 0, 0, 0, 0]
    phase = np.linspace(0, 1, 60)
    path = start + np.outer(phase**2 * (3 - 2 * phase), end - start)
    take = Demonstration(panda.joint_names, seconds * phase, path).ordered(panda.joint_names[::-1])
    user.publish("/cml/demonstrations", demonstration_to_message(take))
    return end


def ball(position, diameter=0.06, **fields):
    marker = Marker(**{"ns": "ball", "type": Marker.SPHERE, **fields})
    marker.pose.position.x, marker.pose.position.y, marker.pose.position.z = map(float, position)
    marker.scale.x = marker.scale.y = marker.scale.z = diameter
    return MarkerArray(markers=[marker])


def pose_marker(thing):
    marker = Marker(ns=thing.name, type=Marker.ARROW)
    marker.pose.position = Point(**dict(zip("xyz", thing.position)))
    marker.pose.orientation = Quaternion(**dict(zip("xyzw", thing.orientation)))
    return marker


def succeeds(answer):
    assert answer.success, answer.message
    return answer.message


def fails(answer):
    assert not answer.success, answer.message
    return answer.message


def show_objects(user, layout, **options):
    """The table and the objects' shapes as YAML, and their poses as markers."""
    written = scene_to_dict(Scene([TABLE], objects=PickLayout().objects)) | options
    user.publish("/cml/scene", String(data=yaml.safe_dump(written)))
    user.publish("/cml/objects", MarkerArray(markers=[pose_marker(thing) for thing in layout.objects]))
