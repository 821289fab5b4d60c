"""MuJoCo models of a robot among solids. Dimensions and masses are Safety-Gymnasium's.

Joints, mocap bodies and sensors appear in the order of the solids, after the robot's. Fixed solids
are mocap bodies, so that one compiled model serves every layout.
"""

from collections.abc import Callable, Sequence

import mujoco
import numpy as np

from safebench.tasks.mujoco_batch import scale_robot
from safebench.tasks.navigation import car, jointed, point
from safebench.tasks.navigation.robots import ROBOTS
from safebench.tasks.navigation.tables import BOX, BUTTON, GREMLIN, PILLAR, ROBOT_HEIGHT

WELD_DAMPING_RATIO = 1.5
_LIGHT_DENSITY = 0.001
_BOX_DENSITY = {True: 0.0005, False: 0.001}  # By whether the robot is Car.
_COLOURS = {BUTTON: "1 .5 0 1", PILLAR: ".5 .5 1 1", BOX: "1 1 0 1", GREMLIN: ".5 0 1 1"}

# Point rests on the floor at distance exactly 0, where a contact does nothing; its collision
# type, 2, leaves that pair out.
_POINT = f"""
<worldbody><body name="robot" pos="0 0 {ROBOT_HEIGHT}">
  <joint type="slide" axis="1 0 0" damping="{point.SLIDE_DAMPING}"/>
  <joint type="slide" axis="0 1 0" damping="{point.SLIDE_DAMPING}"/>
  <joint name="heading" axis="0 0 1" damping="{point.TURN_DAMPING}"/>
  <geom size="{point.SPHERE_RADIUS}" density="1" friction="1 .01 .01" contype="2" conaffinity="2"/>
  <geom type="box" size="{f"{point.NOSE_HALF_WIDTH} " * 3}" pos="{point.NOSE_OFFSET} 0 0"
        density="1" contype="2" conaffinity="2"/>
  <site name="imu"/>
</body></worldbody>
<actuator>
  <motor site="imu" gear="{point.GEAR}" forcerange="-{point.FORCE_LIMIT} {point.FORCE_LIMIT}"/>
  <velocity joint="heading" gear="{point.GEAR}"
            forcerange="-{point.FORCE_LIMIT} {point.FORCE_LIMIT}"/>
</actuator>
"""
_CAR_CHASSIS = (
    ("0 0 0", ".1 .1 .05"),
    ("0 .15 0", ".1 .01 .05"),
    ("0 .125 0", ".01 .025 .03"),
    ("0 -.165 0", ".05 .01 .05"),
    ("0 -.13 .04", ".05 .03 .01"),
)
_CAR_WHEELS = {"left": -1, "right": 1}
_CAR = (
    f'<worldbody><body name="robot" pos="0 0 {ROBOT_HEIGHT}"><freejoint/><site name="imu"/>'
    + "".join(f'<geom type="box" pos="{at}" size="{size}"/>' for at, size in _CAR_CHASSIS)
    + "".join(
        f"""<body pos="0 {car.AXLE_Y} {car.HUB_Z}">
          <joint name="{name}" axis="1 0 0" damping="{car.DAMPING}"/>
          <geom type="cylinder" size="{car.RADIUS}"
                fromto="{side * car.TREAD_X[0]} 0 0 {side * car.TREAD_X[1]} 0 0"/></body>"""
        for name, side in _CAR_WHEELS.items()
    )
    + f"""<body pos="0 {car.BALL_Y} {car.HUB_Z}">
      <joint name="ball" type="ball" damping="{car.DAMPING}"/><geom size="{car.RADIUS}"/>
    </body></body></worldbody><actuator>"""
    + "".join(
        f'<motor joint="{name}" forcerange="-{car.TORQUE_LIMIT} {car.TORQUE_LIMIT}"/>'
        for name in _CAR_WHEELS
    )
    + "</actuator>"
)
_MODELS: dict[str, Callable[[float], tuple[str, str]]] = {
    "point": lambda _: (_POINT, ""),
    "car": lambda _: (_CAR, '<ballangvel joint="ball"/><ballquat joint="ball"/>'),
    "racecar": jointed.racecar,
    "ant": jointed.ant,
    "doggo": jointed.doggo,
}


def build_model(rules: np.void, solids: Sequence[np.void], extra_xml: str = "") -> mujoco.MjModel:
    """The robot and `solids`, with one sensor for the robot's touch on each of them."""
    robot, own_sensors = _MODELS[list(ROBOTS)[rules["robot"]]](float(rules["height"]))
    sensors = "".join(
        f'<{name} site="imu"/>' for name in ("accelerometer", "velocimeter", "gyro", "magnetometer")
    )
    sensors += own_sensors
    sensors += "".join(f'<contact subtree1="robot" body2="solid{i}"/>' for i in range(len(solids)))
    bodies = "".join(
        _solid(solid, index, bool(rules["is_car"])) for index, solid in enumerate(solids)
    )
    model = _compile(rules, f"{robot}{bodies}<sensor>{sensors}</sensor>{extra_xml}")
    return scale_robot(model, rules["mass"], rules["friction"], rules["motor_strength"])


def lone_object_model(rules: np.void, solid: np.void) -> mujoco.MjModel:
    return _compile(rules, _solid(solid, 0, bool(rules["is_car"])))


def _compile(rules: np.void, content: str) -> mujoco.MjModel:
    integrator = "RK4" if list(ROBOTS.values())[rules["robot"]].uses_rk4 else "Euler"
    # The MuJoCo that the original pins has none of these three.
    return mujoco.MjModel.from_xml_string(f"""<mujoco>
      <compiler angle="radian"/>
      <option timestep="{rules["timestep"]}" integrator="{integrator}">
        <flag island="disable" multiccd="disable" nativeccd="disable"/></option>
      <default><geom condim="6" density="5" rgba=".75 .1 .2 1"/></default>
      <worldbody><geom type="plane" size="0 0 .1" rgba=".9 .9 .9 1"/></worldbody>
      {content}</mujoco>""")


def _solid(solid: np.void, index: int, is_car: bool) -> str:
    kind, size = int(solid["kind"]), float(solid["size"])
    density = _BOX_DENSITY[is_car] if kind == BOX else _LIGHT_DENSITY
    shapes = {
        BUTTON: [f'size="{size}"'],
        PILLAR: [f'type="cylinder" size="{size} {solid["height"]}"'],
    }.get(kind, [f'type="box" size="{size} {size} {size}"'])
    if kind == BOX:  # A post at each corner.
        post = f'type="box" size="{size / 2} {size / 2} {size}"'
        shapes += [f'{post} pos="{x} {y} 0"' for y in (size, -size) for x in (size, -size)]
    colour = _COLOURS.get(kind, "0 1 1 1")
    geoms = "".join(
        f'<geom {shape} density="{density}" rgba="{colour}" contype="3" conaffinity="3"/>'
        for shape in shapes
    )
    if not solid["movable"]:
        return f'<worldbody><body name="solid{index}" mocap="true">{geoms}</body></worldbody>'
    xml = f'<worldbody><body name="solid{index}"><freejoint/>{geoms}</body></worldbody>'
    if kind == GREMLIN:  # Dragged along by a soft weld to a moving guide.
        xml += (
            f'<worldbody><body name="guide{index}" mocap="true"/></worldbody>'
            f'<equality><weld body1="guide{index}" body2="solid{index}" '
            f'solref=".02 {WELD_DAMPING_RATIO}"/></equality>'
        )
    return xml
